"""Finds the product behind whatever a user calls an image."""

import os
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

import pystac
from numpy.typing import ArrayLike
from PIL import Image

from d3_runtime import ImageError
from eojev.core.files import PathLike
from eojev.imagery import stac
from eojev.imagery.arrays import ArrayRaster
from eojev.imagery.band_files import band_folder
from eojev.imagery.files import open_bytes, open_location
from eojev.imagery.locations import is_remote, suffix_of
from eojev.imagery.product import Product
from eojev.imagery.raster import Raster

ImageLike: TypeAlias = PathLike | bytes | pystac.Item | Image.Image | Raster | ArrayLike


def open_product(image: ImageLike) -> Product:
    match image:
        case str() | os.PathLike():
            return _product_at(os.fspath(image))
        case pystac.Item():
            return stac.product_of_item(image, image.id, image.get_self_href())
        case bytes():
            return Product.of_raster(open_bytes(image))
        case Image.Image():
            return Product.of_raster(ArrayRaster.of_image(image))
        case Raster():
            return Product.of_raster(image)
        case _:
            return Product.of_raster(ArrayRaster.of(image))


def is_stac(location: str) -> bool:
    return suffix_of(location) == ".json" or (is_remote(location) and "/items/" in urlsplit(location).path)


def _product_at(location: str) -> Product:
    if not is_remote(location) and Path(location).expanduser().is_dir():
        return _product_in_folder(Path(location).expanduser())
    if is_stac(location):
        return stac.open_item(location)
    return Product.of_raster(open_location(location))


def _product_in_folder(folder: Path) -> Product:
    product = band_folder(folder)
    if product is None:
        raise ImageError(f"{folder} is a folder, but not one with a file for each band (B04, red, VV, ...)")
    return product
