"""From files of measurements to the 8-bit pictures that a model sees.

raster (one file) -> product (named bands, metadata) -> rendering (a recipe, decided once) -> scene (pixels on a grid)
"""
