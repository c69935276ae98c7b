"""Makes the table's inputs from the bundled imagery."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import rasterio
import shapely
from affine import Affine
from PIL import Image

import eojev
from benchmarks.million import build_index, write_copies
from benchmarks.stub import Stub
from benchmarks.table.inputs import CHIP, CHIPS_ACROSS, CLASSES, LARGE_CHIPS_ACROSS, PICTURE, Inputs
from eojev.store.folder import RunFolder
from eojev.store.table import answer_columns, with_values, write_parquet
from tests.support.checkpoints import SHAPES, without_code_pointers, write_checkpoint

GREENNESS_EDGES = (0.4, 0.6)
BLOCK = 512


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content))


def write_tiny(path: Path) -> None:
    published = path.with_name("tiny-as-published")
    shutil.rmtree(published, ignore_errors=True)
    without_code_pointers(write_checkpoint(published, SHAPES["tiny"]), path)


def write_scene(path: Path, side: int, seed: int) -> None:
    """Random crops of the bundled Sentinel-2 scene, in compressed tiles as a cloud-optimised file has them."""
    with rasterio.open(eojev.sample("sentinel2_l2a.tif")) as sample:
        pixels, names = sample.read(), sample.descriptions
    rng = np.random.default_rng(seed)

    def crop() -> np.ndarray:
        top, left = rng.integers(0, pixels.shape[1] - CHIP, 2)
        return np.rot90(pixels[:, top : top + CHIP, left : left + CHIP], rng.integers(4), axes=(1, 2))

    place = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    storage = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "compress": "deflate", "predictor": 2}
    with rasterio.open(
        path, "w", width=side, height=side, count=4, dtype="uint16", zlevel=1, **place, **storage
    ) as file:
        file.descriptions = names
        for top in range(0, side, BLOCK):
            strip = np.block([[crop() for _ in range(0, side, CHIP)] for _ in range(0, BLOCK, CHIP)])
            file.write(strip[:, : side - top, :side], window=((top, min(top + BLOCK, side)), (0, side)))


def write_pictures(folder: Path, count: int, seed: int) -> None:
    """Crops of the bundled aerial photo, in class folders at random."""
    photo, rng = Image.open(eojev.sample()), np.random.default_rng(seed)
    for number in range(count):
        left, top = rng.integers(0, min(photo.size) - PICTURE, 2)
        path = folder / CLASSES[number % len(CLASSES)] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        photo.crop((left, top, left + PICTURE, top + PICTURE)).save(path)


def write_large_run(small: Path, path: Path) -> None:
    write_copies(eojev.open_run(small), RunFolder(path), LARGE_CHIPS_ACROSS)
    build_index(path)


def true_classes(inputs: Inputs, ids: pd.Series) -> np.ndarray:
    with rasterio.open(inputs.scene(CHIP * CHIPS_ACROSS)) as file:
        red, nir = file.read([3, 4]).astype(float)
    greenness = ((nir - red) / (nir + red)).reshape(CHIPS_ACROSS, CHIP, CHIPS_ACROSS, CHIP).mean((1, 3))
    rows, cols = ids.str.extract(r"r(\d+)_c(\d+)").astype(int).to_numpy().T % CHIPS_ACROSS
    return np.array(CLASSES)[np.digitize(greenness[rows, cols], GREENNESS_EDGES)]


def write_labels(path: Path, inputs: Inputs, draw: str, count: int) -> None:
    ids = eojev.open_run(inputs.run).table["id"].to_pandas().sample(2 * count, random_state=0)
    ids = ids[:count] if draw == "random" else ids[count:]
    pd.DataFrame({"id": ids, "cover": true_classes(inputs, ids), "draw": draw}).to_csv(path, index=False)


def write_million_rows(path: Path) -> None:
    """Made-up answers to a choice of ten, on a grid of 1,000 by 1,000 tiles."""
    write_scene(scene := path.with_name("sentinel2_l2a_one.tif"), CHIP, seed=0)
    small = eojev.run(scene, "landcover", model=Stub, out=path, tile=CHIP)
    count, metres = 1_000_000, 10 * CHIP
    rows, cols = np.divmod(np.arange(count), 1000)
    west, north = 500_000 + cols * metres, 5_000_000 - rows * metres
    probabilities = np.random.default_rng(0).dirichlet(np.full(10, 0.3), count)
    columns = answer_columns(small.questions["cover"], probabilities, "stub") | {
        "id": [f"r{row}_c{col}" for row, col in zip(rows, cols, strict=True)],
        "chip": np.arange(count),
        "row": rows * CHIP,
        "col": cols * CHIP,
        "geometry": pa.array(shapely.to_wkb(shapely.box(west, north - metres, west + metres, north))),
    }
    table = with_values(small.table.take(np.zeros(count, int)), np.arange(count), columns)
    manifest = small.manifest.model_dump() | {"chips": count}
    manifest["scenes"][0]["grid"] |= {"width": 1000 * CHIP, "height": 1000 * CHIP}
    folder = RunFolder(path)
    folder.write_manifest(type(small.manifest).model_validate(manifest))
    write_parquet(table, folder.results_file, small.manifest.crs)
