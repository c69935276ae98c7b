# Every kind of land cover that is present, as EO-Jev was scored on BigEarthNet's 19 classes.
# Its chips are 120 pixels of Sentinel-2: eojev run scene.tif --tile 1200m -t multilabel
questions:
  agriculture_and_nature:
    type: noul
    instructions: Does this image contain agriculture with significant areas of natural vegetation?
  agroforestry:
    type: noul
    instructions: Does this image contain agro-forestry areas?
  arable_land:
    type: noul
    instructions: Does this image contain arable land?
  beaches:
    type: noul
    instructions: Does this image contain beaches, dunes or sands?
  broadleaved_forest:
    type: noul
    instructions: Does this image contain broad-leaved forest?
  coastal_wetlands:
    type: noul
    instructions: Does this image contain coastal wetlands?
  complex_cultivation:
    type: noul
    instructions: Does this image contain complex cultivation patterns?
  coniferous_forest:
    type: noul
    instructions: Does this image contain coniferous forest?
  industrial:
    type: noul
    instructions: Does this image contain industrial or commercial units?
  inland_waters:
    type: noul
    instructions: Does this image contain inland waters?
  inland_wetlands:
    type: noul
    instructions: Does this image contain inland wetlands?
  marine_waters:
    type: noul
    instructions: Does this image contain marine waters?
  mixed_forest:
    type: noul
    instructions: Does this image contain mixed forest?
  moors:
    type: noul
    instructions: Does this image contain moors, heathland or sclerophyllous vegetation?
  natural_grassland:
    type: noul
    instructions: Does this image contain natural grassland or sparsely vegetated areas?
  pastures:
    type: noul
    instructions: Does this image contain pastures?
  permanent_crops:
    type: noul
    instructions: Does this image contain permanent crops?
  transitional_woodland:
    type: noul
    instructions: Does this image contain transitional woodland or shrub?
  urban_fabric:
    type: noul
    instructions: Does this image contain urban fabric?
