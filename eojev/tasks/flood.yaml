# These words are eojev's own. EO-Jev was trained on no flood task, so audit its answers.
# One image, or a dry date before it: eojev run before=dry.tif after=wet.tif --tile 64 -t flood
state: Overhead imagery. If there are two images, they show the same place, and the questions are about the later one.
questions:
  flooded:
    type: noul
    instructions: Is any land covered by flood water, apart from rivers, lakes and the sea?
  extent:
    type: score
    instructions: What share of the land is covered by flood water?
    criteria: [none, under 10%, 10 to 30%, 30 to 60%, over 60%]
