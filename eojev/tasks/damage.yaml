# One building at a time: eojev run pre=before.tif post=after.tif --features buildings.gpkg -t damage
state: Overhead imagery of a building in an area hit by a disaster. The building is in the centre.
questions:
  damage:
    type: score
    instructions: How badly is the building damaged after the disaster?
    criteria: [no damage, minor damage, major damage, destroyed]
