"""Teaching on large runs, with made-up features of the size of the small model's fast pass.

python -m benchmarks.teaching WORK [refit] [many]

The runs in WORK are made once.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

import eojev
from benchmarks.processes import alone
from benchmarks.stub import Stub

FEATURES = 1536
CLASSES = [f"class {number}" for number in range(10)]
QUESTIONS = {
    "cover": {"type": "choice", "criteria": CLASSES},
    "height": {"type": "number", "edges": [0, 3, 6, 10]},
}
TILE = 2
TILES_ACROSS = 500
REFITS = 7


class Encoder(Stub):
    """Its features are correlated, as a network's are, and tell a chip's class about nine times in ten."""

    def __init__(self) -> None:
        super().__init__(batch_size=512)
        self.rng = np.random.default_rng(0)
        self.centres = self.rng.normal(0, 0.3, (len(CLASSES), 128))
        self.mixing = self.rng.normal(size=(128, FEATURES)) / np.arange(1, 129)[:, None] ** 0.7

    def image_features(self, requests, *, fast=False):
        classes = [np.asarray(images[0])[0, 0, 0] % len(CLASSES) for images in requests]
        hidden = self.centres[classes] + self.rng.normal(size=(len(classes), 128))
        features = hidden @ self.mixing + self.rng.normal(0, 0.2, (len(classes), FEATURES))
        return [{"fast": row} for row in features]


def write_run(folder: Path, chips: int) -> None:
    """With a label file for each question. A chip's class is the last digit of one pixel, which colours cannot tell."""
    shape = (3, chips // TILES_ACROSS * TILE, TILES_ACROSS * TILE)
    pixels = np.random.default_rng(0).integers(1, 256, shape, np.uint8)
    classes = pixels[0, ::TILE, ::TILE] % len(CLASSES)
    folder.mkdir(parents=True, exist_ok=True)
    profile = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 5_000_000), "dtype": "uint8"}
    with rasterio.open(folder / "scene.tif", "w", "GTiff", pixels.shape[2], pixels.shape[1], 3, **profile) as scene:
        scene.write(pixels)
    for name, texts in {"cover": CLASSES, "height": range(len(CLASSES))}.items():
        lines = [f"r{row}_c{col},{texts[number]}" for (row, col), number in np.ndenumerate(classes)]
        (folder / f"{name}.csv").write_text("\n".join([f"id,{name}", *lines]))
    eojev.run(folder / "scene.tif", {"questions": QUESTIONS}, model=Encoder(), out=folder / "run", tile=TILE, fast=True)


def run_of(work: Path, chips: int) -> Path:
    folder = work / str(chips)
    if not (folder / "run/results.parquet").exists():
        alone(write_run, folder, chips)
    return folder


def time_refits(folder: Path, question: str, in_memory: bool) -> tuple[float, float]:
    """The median seconds of a refit and of an overlay, each with one more label than the last."""
    from eojev.fitting.heads import fit
    from eojev.labels.reading import read_labels
    from eojev.overlays.view import overlay

    view = eojev.open_run(folder / "run")
    view = view.in_memory() if in_memory else view
    everything = read_labels(folder / f"{question}.csv", view)
    shuffled = everything.take(np.random.default_rng(0).permutation(len(everything)))
    head = fit(view, shuffled[: 500 - REFITS])
    times = []
    for count in range(500 - REFITS + 1, 501):
        start = time.perf_counter()
        head = fit(view, shuffled[:count], like=head)
        fitted = time.perf_counter()
        view = overlay(view, head, None, shuffled[:count])
        times.append((fitted - start, time.perf_counter() - fitted))
    return tuple(np.median(times, axis=0))


def refit(work: Path) -> None:
    folder = run_of(work, 30_000)
    for question in QUESTIONS:
        for place, in_memory in (("in memory", True), ("from its files", False)):
            fitting, laying = alone(time_refits, folder, question, in_memory).result
            print(f"30,000 chips {place}, 500 labels of {question}: refit {fitting:.2f} s, overlay {laying:.2f} s")


def teach(folder: Path, question: str) -> float:
    head = eojev.teach(folder / "run", folder / f"{question}.csv")
    head.save(folder / f"{question}.safetensors")
    return head.description.lessons[question].scores["head"]


def many(work: Path) -> None:
    folder = run_of(work, 200_000)
    for question in QUESTIONS:
        measured = alone(teach, folder, question)
        print(f"teach on 200,000 labels of {question}: {measured}, score {measured.result:.2f}", flush=True)


if __name__ == "__main__":
    cases = {"refit": refit, "many": many}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=list(cases))
    arguments = parser.parse_args()
    for case in arguments.cases:
        cases[case](arguments.work)
