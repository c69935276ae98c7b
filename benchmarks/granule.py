"""A Sentinel-2 granule's worth of EuroSAT chips."""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from PIL import Image

CHIP, CHIPS_ACROSS = 64, 172
GRANULE_OPTIONS = {"tile": CHIP, "sensor": "sentinel2-l2a", "offset": 0}


def granule_layout(eurosat: Path) -> tuple[list[Path], np.ndarray]:
    """The files, and for each tile the number of its file plus that of the files times its variant."""
    files = sorted(eurosat.glob("*/*.jpg"))
    return files, np.random.default_rng(0).permutation(CHIPS_ACROSS**2)


def write_granule(eurosat: Path, path: Path) -> Path:
    """A mosaic of EuroSAT's chips, each flipped, turned and cropped in about twelve ways, in four 16-bit bands."""
    files, layout = granule_layout(eurosat)
    images = [Image.open(file).convert("RGB") for file in files]
    side = CHIP * CHIPS_ACROSS
    place = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    storage = {"dtype": "uint16", "tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
    with rasterio.open(path, "w", width=side, height=side, count=4, zlevel=1, **place, **storage) as file:
        file.descriptions = ("B04", "B03", "B02", "B08")
        for block, rows in enumerate(np.array_split(layout.reshape(CHIPS_ACROSS, -1), range(8, CHIPS_ACROSS, 8))):
            tiles = [[_variant(images[each % len(files)], each // len(files)) for each in row] for row in rows]
            levels = np.vstack([np.hstack(row) for row in tiles]).transpose(2, 0, 1)[[0, 1, 2, 1]]
            top = block * 8 * CHIP
            # EuroSAT's own pictures show reflectances up to 0.275.
            file.write((levels * (2750 / 255)).astype("uint16") + 1, window=((top, top + levels.shape[1]), (0, side)))
    return path


def _variant(image: Image.Image, number: int) -> np.ndarray:
    margin = 3 * (number // 8)
    pixels = np.asarray(image.resize((CHIP, CHIP), box=(margin, margin, CHIP - margin, CHIP - margin)))
    return np.rot90(pixels[::-1] if number % 2 else pixels, number // 2)
