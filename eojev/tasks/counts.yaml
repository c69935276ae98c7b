# How many there are, in a wording and with options that EO-Jev was trained on. The highest counts are eojev's choice.
# For pixels of a metre or finer: eojev run aerial.tif --tile 800 -t counts
questions:
  buildings:
    type: number
    instructions: How many buildings can you see in this image?
    unit: buildings
    counts: [0, 50]
    overflow: true
  planes:
    type: number
    instructions: How many planes can you see in this image?
    unit: planes
    counts: [0, 20]
    overflow: true
  ships:
    type: number
    instructions: How many ships can you see in this image?
    unit: ships
    counts: [0, 50]
    overflow: true
  storage_tanks:
    type: number
    instructions: How many storage tanks can you see in this image?
    unit: storage tanks
    counts: [0, 30]
    overflow: true
  small_vehicles:
    type: number
    instructions: How many small vehicles can you see in this image?
    unit: small vehicles
    counts: [0, 100]
    overflow: true
  large_vehicles:
    type: number
    instructions: How many large vehicles can you see in this image?
    unit: large vehicles
    counts: [0, 50]
    overflow: true
