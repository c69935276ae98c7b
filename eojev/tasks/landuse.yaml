# The 21 classes of UC Merced, for aerial chips of about 80 m at 0.3 m a pixel.
state: Aerial image.
questions:
  use:
    type: choice
    instructions: What is the main land use in this image?
    criteria:
      - agricultural
      - airplane
      - baseball diamond
      - beach
      - buildings
      - chaparral
      - dense residential
      - forest
      - freeway
      - golf course
      - harbor
      - intersection
      - medium residential
      - mobile home park
      - overpass
      - parking lot
      - river
      - runway
      - sparse residential
      - storage tanks
      - tennis court
