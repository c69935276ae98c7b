"""From measurements to the 8-bit pictures that a model sees.

raster (a file or an array) -> product (named bands) -> rendering (a recipe, decided once) -> scene (pixels on a grid)
"""
