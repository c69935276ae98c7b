"""Writes `version-1/`. It runs in a checkout of the release 0.1.0, and never in this one:

PYTHONPATH=. python /path/to/this/folder/write_version_1.py FOLDER
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import shapely
from affine import Affine

import d3_runtime
import eojev
from benchmarks.random_checkpoint import SHAPES, write_checkpoint
from eojev.training import adaptation
from eojev.training.trainer import Trainer
from tests.support import UTM, patchwork, write_labels, write_raster, write_vector

d3_runtime.Logits = d3_runtime.model.Logits  # That release did not export it.
from jobs import COLOUR, HEADS, LEVEL, ONE_QUESTION, TRAINING, EveryFeature, runs  # noqa: E402

SIDE = 6
COLOURS = np.random.default_rng(0).integers(10, 255, (SIDE, SIDE, 3))
TRUTH = {
    f"r{row}_c{col}": {"colour": COLOUR["criteria"][COLOURS[row, col].argmax()], "mass": int(COLOURS[row, col, 1])}
    for row, col in np.ndindex(SIDE, SIDE)
}
COLOUR_TRUTH = {id: labels["colour"] for id, labels in TRUTH.items()}


def write_inputs(folder):
    pixels = patchwork(COLOURS)[:, :, :45]
    write_raster(folder / "scene.tif", pixels, compress="deflate")
    optical = np.concatenate([pixels, pixels[:1] // 2]).astype("uint16") * 9
    write_raster(folder / "optical.tif", optical, names=["red", "green", "blue", "nir"], compress="deflate")
    radar = (pixels[:2, ::2, ::2] / 20 - 25).astype("float32")
    degrees = Affine(2.6e-4, 0, 14.9999, 0, -1.9e-4, 45.1536)
    write_raster(folder / "sar.tif", radar, crs="EPSG:4326", transform=degrees, names=["VV", "VH"], compress="deflate")

    corners = [(500_020 + 70 * col, 4_999_560 + 70 * row) for row, col in np.ndindex(5, 5)]
    plots = geopandas.GeoSeries([shapely.box(x, y, x + 45, y + 60) for x, y in corners], crs=UTM).to_crs(4326)
    attributes = {"id": [f"plot {n}" for n in range(25)], "owner": ["Åsa", None] * 12 + ["Bo"], "height": range(25)}
    write_vector(folder / "plots.parquet", plots, "EPSG:4326", **attributes)
    write_vector(folder / "area.geojson", [shapely.box(14.99, 45.14, 15.0035, 45.16)], "EPSG:4326")

    for number in range(6):
        write_raster(folder / f"{number}.png", patchwork(COLOURS[:1, number : number + 1]), crs=None)
    images = [[f"{number}.png"] for number in range(6)] + [["0.png", "1.png"]] + [[]] * 3
    rows = [
        {"id": n, "state": "Row" + "." * n, "images": own, "questions": {"level": LEVEL}, "answer": {"level": n % 2}}
        for n, own in enumerate(images)
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))


def keep_table(results, name):
    shutil.copy(results.path / "results.parquet", out / "expected" / f"{name}.parquet")


def write_heads():
    mass_only = {id: {"mass": labels["mass"]} for id, labels in TRUTH.items()}
    for name, (run, features) in HEADS.items():
        labels = {"fast": COLOUR_TRUTH, "model-answers": mass_only, "rows": None}.get(name, TRUTH)
        head = eojev.teach(out / "runs" / run, labels and dict(list(labels.items())[::3]), features=features)
        head.save(out / "heads" / f"{name}.safetensors")
        keep_table(eojev.apply(out / "runs" / run, head=head), f"head-{name}")
    fast = eojev.open_run(out / "runs/fast")
    eojev.calibrate(fast, threshold=float(np.median(fast.table["probability"]))).save(out / "fast-policy.json")


def write_audit():
    results = eojev.apply(out / "runs/views", head=out / "heads/own-answers.safetensors")
    keys = dict(zip(results.table["id"].to_pylist(), results.keys_of(results.table), strict=True))
    rows = [(id, labels["colour"], labels["mass"], "random", keys[id]) for id, labels in TRUTH.items()]
    labels = write_labels(out / "labels.csv", rows, ("id", "colour", "mass", "draw", "chip_key"))
    eojev.calibrate(results, labels, max_error=0.6).save(out / "policy.json")
    results = eojev.apply(results, policy=out / "policy.json", labels=labels)
    figures = {"evaluate": eojev.evaluate(results), "estimate": eojev.estimate(results), "policy": str(results.policy)}
    (out / "expected/figures.json").write_text(json.dumps(figures, indent=1))


def write_unfinished_runs(scratch):
    for name, arguments in runs(out).items():
        if name.startswith("unfinished"):
            keep_table(eojev.run(**arguments, model=EveryFeature(), out=scratch / name), name)
            with contextlib.suppress(KeyboardInterrupt):
                eojev.run(
                    **arguments, model=EveryFeature(calls_left=2 + 2 * ("tiles" in name)), out=out / "runs" / name
                )


def write_training(scratch):
    model = write_checkpoint(scratch / "tiny", SHAPES["tiny"])
    arguments = {"source": out / "inputs/scene.tif", "task": ONE_QUESTION, "model": model, "labels": COLOUR_TRUTH}
    history = eojev.adapt(**arguments, **TRAINING, out=scratch / "whole")
    (out / "expected/training.json").write_text(json.dumps({"history": history, "labels": COLOUR_TRUTH}, indent=1))
    take_step = Trainer.step
    adaptation.SECONDS_BETWEEN_SAVES = 0
    Trainer.step = lambda self, step, examples: sys.exit() if step == 2 else take_step(self, step, examples)
    with contextlib.suppress(SystemExit):
        eojev.adapt(**arguments, **TRAINING, out=scratch / "killed")
    shutil.copy(scratch / "killed/.eojev-training/state.safetensors", out / "training-state.safetensors")


if __name__ == "__main__":
    out = Path(sys.argv[1])
    (out / "expected").mkdir(parents=True)
    write_inputs(out / "inputs")
    for name in ("views", "fast", "rows"):
        keep_table(eojev.run(**runs(out)[name], model=EveryFeature(), out=out / "runs" / name), name)
    write_heads()
    write_audit()
    with tempfile.TemporaryDirectory() as scratch:
        write_unfinished_runs(Path(scratch))
        write_training(Path(scratch))
    for pattern in ("*.tif", "*.png", "*.gpkg", ".lock"):  # Maps are made again from the rest.
        for path in out.glob(f"runs/*/{pattern}"):
            path.unlink()
