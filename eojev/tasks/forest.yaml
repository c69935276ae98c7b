# The four linked questions of REO-Instruct: eojev run s2=optical.tif sar=radar.tif -t forest --tile 25
state: Satellite images of one patch of land, 250 m across.
views:
  true colour: {source: s2, sensor: sentinel2-l2a}
  false colour with plants in red: {source: s2, sensor: sentinel2-l2a, bands: [nir, red, green]}
  radar: {source: sar, sensor: radar, optional: true}
questions:
  human_activity:
    type: noul
    instructions: Are there signs of human activity, such as fields or buildings?
  land_cover:
    type: choice
    instructions: What is the main land cover?
    after: [human_activity]
    # The Copernicus legend. Closed forest has over 70% canopy, and open forest 15 to 70%.
    codes:
      0: unknown
      20: shrubs
      30: herbaceous vegetation
      40: cropland
      50: built up
      60: bare or sparse vegetation
      70: snow and ice
      80: permanent water
      90: herbaceous wetland
      100: moss and lichen
      111: closed evergreen needle-leaf forest
      112: closed evergreen broad-leaf forest
      113: closed deciduous needle-leaf forest
      114: closed deciduous broad-leaf forest
      115: closed mixed forest
      116: other closed forest
      121: open evergreen needle-leaf forest
      122: open evergreen broad-leaf forest
      123: open deciduous needle-leaf forest
      124: open deciduous broad-leaf forest
      125: open mixed forest
      126: other open forest
      200: open sea
  patches:
    type: number
    instructions: How many separate patches of one land cover are there?
    after: [human_activity, land_cover]
    unit: patches
    counts: [1, 10]
  biomass:
    type: number
    instructions: What is the above-ground biomass?
    after: [human_activity, land_cover, patches]
    unit: Mg/ha
    edges: [0, 10, 25, 50, 100, 150, 200, 300, 400, 500]
