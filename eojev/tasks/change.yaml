# Two dates of the same ground: eojev run before=a.tif after=b.tif --tile 64 -t change
pairs: true
state: Overhead images of the same place at different dates, the earlier first.
questions:
  changed:
    type: noul
    instructions: Has the land cover changed between the images, apart from season, light and cloud?
  change:
    type: choice
    instructions: What is the main change between the images?
    criteria:
      - no change
      - new buildings or roads
      - buildings removed
      - trees cleared
      - vegetation grown
      - flooded
      - water receded
      - burned
