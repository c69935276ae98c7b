# As EO-Jev was scored on xBD, whose chips are 1,024 pixels of about half a metre:
# eojev run pre=before.tif post=after.tif --tile 1024 -t disaster
pairs: true
captions: false
questions:
  disaster:
    type: choice
    instructions: >-
      Image 1 was taken before and Image 2 after a natural disaster; both show the same place.
      What type of disaster occurred?
    criteria: [fire, flooding, wind, earthquake, tsunami, volcano]
