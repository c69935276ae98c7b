# The ten classes of EuroSAT, for chips of about 640 m at 10 m a pixel.
state: Satellite image in true colour.
questions:
  cover:
    type: choice
    instructions: What is the main land cover in this image?
    criteria:
      - annual crop
      - forest
      - herbaceous vegetation
      - highway
      - industrial
      - pasture
      - permanent crop
      - residential
      - river
      - sea lake
