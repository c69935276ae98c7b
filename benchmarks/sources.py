"""Sources that are awkward at scale, with the model stubbed out. Each case runs in a process of its own.

python -m benchmarks.sources [strips] [scenes] [border]
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import shapely
from affine import Affine

from benchmarks.processes import alone
from benchmarks.scale import timed_run
from tests.support.scenes import NORTH_UP, diamond, ground, write_raster, write_vector

SCENES = 2_000
FOOTPRINTS = 20_000


def strips(work: Path) -> None:
    """The same number of pixels, in rows of any width."""
    for width in (2_048, 16_384, 131_072):
        pixels = np.tile(ground(256, 2_048).astype("uint16") * 20, (1, 2**26 // width // 256, width // 2_048))
        path = write_raster(work / "striped.tif", pixels, compress="deflate", zlevel=1)
        del pixels
        (rate, _), _, peak = alone(timed_run, path, work / str(width), {"tile": 256})
        print(f"rows of {width:,} pixels: {rate:.0f} chips/s, {peak:.0f} MiB", flush=True)


def scenes(work: Path) -> None:
    for number in range(SCENES):
        row, col = divmod(number, 50)
        write_raster(
            work / f"scenes/{number}.tif", ground(), transform=NORTH_UP @ Affine.translation(col * 90, row * 90)
        )
    places = np.random.default_rng(0).uniform((0, 0), (50 * 90, SCENES / 50 * 90), (FOOTPRINTS, 2))
    plots = write_vector(work / "plots.gpkg", shapely.buffer(shapely.points(*NORTH_UP @ places.T), 30))
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    for name, options in {"tiles": {"tile": 50}, "footprints": {"features": plots}}.items():
        (rate, _), seconds, peak = alone(timed_run, work / "scenes", work / name, options)
        print(f"{SCENES:,} overlapping scenes, {name}: {rate:.0f} chips/s, {seconds:.0f} s in all, {peak:.0f} MiB")


def border(work: Path) -> None:
    """A survey on a white background, beside the same with its fill declared."""
    pixels = np.where(diamond(8_192), np.tile(ground(512, 512), (1, 16, 16)), np.uint8(255))
    for nodata in (255, None):
        path = write_raster(work / "survey.tif", pixels, nodata=nodata, tiled=True, compress="deflate", zlevel=1)
        (rate, _), _, peak = alone(timed_run, path, work / str(nodata), {"tile": 128})
        print(f"{nodata=}: {rate:.0f} chips/s, {peak:.0f} MiB", flush=True)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (strips, scenes, border)}
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
