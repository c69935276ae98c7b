state: Sentinel-2 true colour, 10 m per pixel.
questions:
  cover:
    type: choice
    instructions: What covers this patch?
    criteria: [forest, scattered trees, open land]
