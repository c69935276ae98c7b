# One building at a time, as EO-Jev was trained and scored on xBD:
# eojev run pre=before.tif post=after.tif --features buildings.gpkg -t damage
pairs: true
captions: false
outline: true
crop: true
questions:
  damage:
    type: score
    instructions: >-
      Image 1 was taken before and Image 2 after a disaster; both show the same place.
      How damaged is the building outlined in red?
    criteria: [no damage, minor damage, major damage, destroyed]
