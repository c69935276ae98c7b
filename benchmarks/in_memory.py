"""Each kind of input that is in memory beside its file, with the model stubbed out. Each runs in a process of its own.

python -m benchmarks.in_memory EUROSAT [cubes] [footprints] [images] [dates]
"""

import functools
import sys
import tempfile
import time
from pathlib import Path

import datasets
import geopandas
import numpy as np
import rioxarray
import shapely
import xarray
from PIL import Image

import eojev
from benchmarks.granule import GRANULE_OPTIONS
from benchmarks.processes import alone
from benchmarks.scale import WATER, write_granule
from benchmarks.stub import Stub
from tests.support.scenes import NORTH_UP, write_vector

GRANULE_SIDE, SMALL_SIDE = 10_980, 1_024
FOOTPRINTS = 10_000
DATES = 60


def timed(make_source, options) -> tuple[int, float]:
    """Making the objects is the user's own work, and is not counted."""
    source = make_source()
    options = {name: value() if callable(value) else value for name, value in options.items()}
    start = time.perf_counter()
    results = eojev.run(source, WATER, model=Stub(), **options)
    return results.chips_done, time.perf_counter() - start


def compare(cases: dict[str, tuple]) -> None:
    """The first case is the file."""
    of_the_file = None
    for name, (make_source, options) in cases.items():
        (chips, seconds), _, peak = alone(timed, make_source, options)
        of_the_file = of_the_file or seconds
        print(
            f"{name}: {chips:,} chips in {seconds:.1f} s, {of_the_file / seconds:.2f}x, peak {peak:.0f} MiB", flush=True
        )


def given(function, *arguments, **options):
    return functools.partial(function, *arguments, **options)


def loaded(path: Path) -> xarray.DataArray:
    return rioxarray.open_rasterio(path).load()


def cubes(work: Path, _: Path) -> None:
    path = write_granule(work / "granule.tif", GRANULE_SIDE)
    sources = {
        "a granule's file": given(str, path),
        "loaded": given(loaded, path),
        "lazy": given(rioxarray.open_rasterio, path),
        "Dask, chunks of 1,024": given(rioxarray.open_rasterio, path, chunks={"x": 1024, "y": 1024}),
        "Dask, its own chunks": given(rioxarray.open_rasterio, path, chunks=True),
    }
    compare({name: (source, GRANULE_OPTIONS) for name, source in sources.items()})


def footprints(work: Path, _: Path) -> None:
    path = write_granule(work / "granule.tif", GRANULE_SIDE)
    places = np.random.default_rng(0).uniform(0, GRANULE_SIDE, (2, FOOTPRINTS))
    plots = write_vector(work / "plots.gpkg", shapely.buffer(shapely.points(*NORTH_UP @ places), 50))
    of_a_frame = GRANULE_OPTIONS | {"features": given(geopandas.read_file, plots)}
    lazy = given(rioxarray.open_rasterio, path, chunks={"x": 1024, "y": 1024})
    compare(
        {
            "scattered footprints in a GeoPackage": (given(str, path), GRANULE_OPTIONS | {"features": plots}),
            "a GeoDataFrame": (given(str, path), of_a_frame),
            "the same on Dask": (lazy, of_a_frame),
        }
    )


def pictures_in(folder: Path) -> list[Image.Image]:
    return [Image.open(file).copy() for file in sorted(folder.glob("*/*.jpg"))]


def arrays_in(folder: Path) -> list[np.ndarray]:
    return list(map(np.asarray, pictures_in(folder)))


def dataset_of(folder: Path) -> datasets.Dataset:
    images = [{"bytes": file.read_bytes(), "path": file.name} for file in sorted(folder.glob("*/*.jpg"))]
    return datasets.Dataset.from_dict({"image": images}, datasets.Features(image=datasets.Image()))


def images(_: Path, eurosat: Path) -> None:
    makers = {"a folder": str, "PIL images": pictures_in, "arrays": arrays_in, "a data set": dataset_of}
    compare({name: (given(make, eurosat), {}) for name, make in makers.items()})


def stacked(files: list[Path]) -> xarray.DataArray:
    arrays = [rioxarray.open_rasterio(file, chunks=True) for file in files]
    return xarray.concat(arrays, "time").assign_coords(time=[np.datetime64(file.stem, "ns") for file in files])


def dates(work: Path, _: Path) -> None:
    files = [write_granule(work / f"{np.datetime64('2024-01-01') + 5 * step}.tif", SMALL_SIDE) for step in range(DATES)]
    sources = {f"{DATES} dates as files": given(list, files), "a time axis on Dask": given(stacked, files)}
    compare({name: (source, GRANULE_OPTIONS) for name, source in sources.items()})


if __name__ == "__main__":
    cases = {case.__name__: case for case in (cubes, footprints, images, dates)}
    for name in sys.argv[2:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch), Path(sys.argv[1]))
