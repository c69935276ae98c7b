state: Sentinel-2 true colour, 10 m per pixel.
questions:
  cover: {type: choice, instructions: "What covers most of this patch?", criteria: [forest, open land]}
