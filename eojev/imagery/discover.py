"""Finds the product behind whatever a user calls an image."""

import contextlib
import os
import re
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

import pystac
from numpy.typing import ArrayLike
from PIL import Image

from d3_runtime import ImageError
from eojev.core.archives import is_archive
from eojev.core.files import PathLike
from eojev.imagery import stac
from eojev.imagery.arrays import ArrayRaster
from eojev.imagery.band_files import band_folder, band_product
from eojev.imagery.containers import Packed
from eojev.imagery.cube_axes import Cube, is_cube, time_axis
from eojev.imagery.cube_files import file_behind
from eojev.imagery.cubes import products_of
from eojev.imagery.files import open_bytes, open_location
from eojev.imagery.hf_datasets import DatasetImage
from eojev.imagery.locations import IMAGE_SUFFIXES, NETCDF_SUFFIXES, RASTER_SUFFIXES, is_remote, suffix_of
from eojev.imagery.netcdf import open_netcdf
from eojev.imagery.product import Product
from eojev.imagery.raster import Raster

ImageLike: TypeAlias = PathLike | bytes | pystac.Item | Image.Image | Raster | Cube | ArrayLike

# What providers pack with an image: masks of usable data, and previews.
NOT_THE_IMAGE = re.compile(r"udm|browse|preview|thumb|quicklook", re.IGNORECASE)


def open_product(image: ImageLike | Product | DatasetImage) -> Product:
    if is_cube(image):
        return _only_one(products_of(image, file_behind(image) or "array"), "the array")
    match image:
        case Product():
            return image
        case DatasetImage():
            return open_product(image.load())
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


def dates_in(image: object) -> list[Product] | None:
    """A product for each step of a cube's or a NetCDF file's time axis. None for anything that has none."""
    if is_cube(image):
        return products_of(image, "array") if time_axis(image) else None
    if isinstance(image, str | os.PathLike) and _is_netcdf(os.fspath(image)):
        with contextlib.suppress(ImageError):  # Opening it as one image will say why.
            products = open_netcdf(Path(image).expanduser())
            return products if len(products) > 1 else None
    return None


def is_stac(location: str) -> bool:
    return suffix_of(location) == ".json" or (is_remote(location) and "/items/" in urlsplit(location).path)


def _product_at(location: str) -> Product:
    if not is_remote(location):
        path = Path(location).expanduser()
        if path.is_dir():
            return _product_in_folder(path)
        if is_archive(path):
            return _product_in_archive(Packed(path))
        if _is_netcdf(location):
            return _only_one(open_netcdf(path), location)
    if is_stac(location):
        return stac.open_item(location)
    return Product.of_raster(open_location(location))


def _is_netcdf(location: str) -> bool:
    return suffix_of(location) in NETCDF_SUFFIXES and not is_remote(location) and Path(location).expanduser().is_file()


def _only_one(products: list[Product], name: str) -> Product:
    if len(products) > 1:
        raise ImageError(f"{name} holds several dates along a time axis; select one, or give it to a run")
    return products[0]


def _product_in_archive(archive: Packed) -> Product:
    if product := band_product(archive):
        return product
    images = [member for member in archive.members if member.suffix.lower() in IMAGE_SUFFIXES]
    images = [member for member in images if not NOT_THE_IMAGE.search(member.stem)] or images
    rasters = [member for member in images if member.suffix.lower() in RASTER_SUFFIXES] or images
    if len(rasters) != 1:
        raise ImageError(f"{archive.path} holds {len(rasters)} images, and not one product; unpack it")
    return Product.of_raster(archive.open(rasters[0]))


def _product_in_folder(folder: Path) -> Product:
    product = band_folder(folder)
    if product is None:
        raise ImageError(f"{folder} is a folder, but not one with a file for each band (B04, red, VV, ...)")
    return product
