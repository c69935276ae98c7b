"""Everything around the model, at full size, with the model stubbed out. Each case runs in a process of its own.

python -m benchmarks.scale [granule] [agbd] [cluster] [million]
"""

import functools
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import rasterio
from affine import Affine

import eojev
from benchmarks.processes import alone
from benchmarks.stub import Stub
from eojev.jobs import execution
from tests.support.agbd import write_patches

WATER = {"questions": {"water": {"type": "noul", "instructions": "Is there water?"}}}


def write_granule(path: Path, side: int) -> Path:
    """The bundled Sentinel-2 chip, repeated, in compressed tiles as a cloud-optimised file has them."""
    with rasterio.open(eojev.sample("sentinel2_l2a.tif")) as sample:
        strip, names = np.tile(sample.read(), (1, 2, side // 300 + 1))[:, :512, :side], sample.descriptions
    place = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    storage = {
        "dtype": "uint16",
        "tiled": True,
        "blockxsize": 512,
        "blockysize": 512,
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 2,
    }
    with rasterio.open(path, "w", width=side, height=side, count=4, **place, **storage) as file:
        file.descriptions = names
        for top in range(0, side, 512):
            file.write(strip[:, : side - top], window=((top, min(top + 512, side)), (0, side)))
    return path


def timed_run(source, out, options):
    """Chips a second in the prediction loop, and the process's memory in MiB at each tenth of it."""
    marks = []
    store = execution.save_batches

    def noting(batches, folder, *arguments, **options):
        def noted():
            for batch in batches:
                marks.append((time.perf_counter(), len(batch), psutil.Process().memory_info().rss / 2**20))
                yield batch

        store(noted(), folder, *arguments, **options)

    execution.save_batches = noting
    eojev.run(source, out=out, **{"task": WATER, "model": Stub} | options)
    seconds, chips, memory = np.array(marks).T
    return chips[1:].sum() / (seconds[-1] - seconds[0]), memory[np.linspace(0, len(memory) - 1, 11).astype(int)[1:]]


def granule(work: Path) -> None:
    for side in (3_472, 10_980):
        path = write_granule(work / f"sentinel2_l2a_{side}.tif", side)
        for statistics in (True, False):
            (rate, _), seconds, peak = alone(
                timed_run, path, work / f"{side}-{statistics}", {"tile": 256, "band_statistics": statistics}
            )
            print(f"{side} px, {statistics=}: {rate:.0f} chips/s, {seconds:.1f} s with the maps, {peak:.0f} MiB")


def agbd(work: Path) -> None:
    with h5py.File(work / "agbd.h5", "w") as file:
        for tile in range(20):
            write_patches(file.create_group(f"tile{tile}"), 5_000, tile)
    (rate, _), _, peak = alone(
        timed_run, work / "agbd.h5", work / "agbd", {"task": "forest", "model": functools.partial(Stub, 0, 1024)}
    )
    print(f"100,000 AGBD patches, four questions: {rate:.0f} a second, peak {peak:.0f} MiB")


def cluster(work: Path) -> None:
    rates = {}
    for workers, side in ((1, 16 * 16), (8, 16 * 64)):
        options = {"tile": 16, "workers": workers, "model": functools.partial(Stub, 0.05, 8)}
        scene = write_granule(work / f"sentinel2_l2a_{workers}.tif", side)
        rates[workers], _ = alone(timed_run, scene, work / f"workers-{workers}", options).result
    print(f"{rates[1]:.1f} chips/s on 1 worker, {rates[8]:.1f} on 8: {rates[8] / rates[1] / 8:.0%} of linear")


def million(work: Path) -> None:
    options = {"tile": 2, "workers": 2, "band_statistics": False, "model": functools.partial(Stub, 0, 512)}
    (rate, memory), _, peak = alone(
        timed_run, write_granule(work / "sentinel2_l2a.tif", 2_000), work / "million", options
    )
    print(f"a million chips at {rate:.0f}/s; the driver's MiB by tenths: {memory.round()}, {peak:.0f} at the end")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (granule, agbd, cluster, million)}
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
