# Which of DOTA's 15 usual classes are present, in a wording that EO-Jev was trained on.
# For pixels of a metre or finer: eojev run aerial.tif --tile 800 -t objects
questions:
  plane:
    type: noul
    instructions: Is there a plane in this image?
  ship:
    type: noul
    instructions: Is there a ship in this image?
  storage_tank:
    type: noul
    instructions: Is there a storage tank in this image?
  baseball_diamond:
    type: noul
    instructions: Is there a baseball diamond in this image?
  tennis_court:
    type: noul
    instructions: Is there a tennis court in this image?
  basketball_court:
    type: noul
    instructions: Is there a basketball court in this image?
  ground_track_field:
    type: noul
    instructions: Is there a ground track field in this image?
  harbor:
    type: noul
    instructions: Is there a harbor in this image?
  bridge:
    type: noul
    instructions: Is there a bridge in this image?
  large_vehicle:
    type: noul
    instructions: Is there a large vehicle in this image?
  small_vehicle:
    type: noul
    instructions: Is there a small vehicle in this image?
  helicopter:
    type: noul
    instructions: Is there a helicopter in this image?
  roundabout:
    type: noul
    instructions: Is there a roundabout in this image?
  soccer_ball_field:
    type: noul
    instructions: Is there a soccer ball field in this image?
  swimming_pool:
    type: noul
    instructions: Is there a swimming pool in this image?
