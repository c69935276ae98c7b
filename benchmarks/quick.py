"""The model `quick`, untaught and with heads, and its speed beside `small`.

    python -m benchmarks.quick EUROSAT UC_MERCED WORK

Runs in WORK resume.
"""

import argparse
import logging
from pathlib import Path

import numpy as np

import eojev
from benchmarks.heads import accuracy, compare_heads
from benchmarks.measure import median_seconds, requests

DESCRIBED = {
    "annual crop": "fields of arable crops",
    "forest": "dense trees",
    "herbaceous vegetation": "natural grassland and shrubs",
    "highway": "a road through the countryside",
    "industrial": "warehouses and factories",
    "pasture": "green meadows",
    "permanent crop": "orchards and vineyards",
    "residential": "houses and streets of a town",
    "river": "a river between its banks",
    "sea lake": "open water",
}


def described_accuracy(model, results: eojev.Results) -> float:
    """From the stored embeddings, which the options' words do not change."""
    store = results.parts.features
    spec = store.best_of_images
    images = store.gather({spec: store.sizes[spec]}, np.sort(store.chips)).joined([spec])
    grey = model.image_features([[np.full((8, 8, 3), 128, np.uint8)]])[0]["embedding"]
    words = model.text_features([f"{option}: {text}" for option, text in DESCRIBED.items()])
    answers = np.array(list(DESCRIBED))[((images - grey) @ words.T).argmax(1)]
    return np.mean(answers == results.table["label"].to_numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("eurosat", "uc_merced", "work"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    quick = eojev.load("quick", device="cpu")
    runs = {}
    for title, source, task, per_class in (
        ("merced", arguments.uc_merced, "landuse", 2),
        ("eurosat", arguments.eurosat, "landcover", 20),
    ):
        results = eojev.run(source, task, model=quick, out=arguments.work / f"{title}-quick")
        runs[title] = eojev.apply(results, remove=["head"])
        print(f"{title}, untaught: {accuracy(runs[title]):.1%}", flush=True)
        compare_heads(title, runs[title], per_class)
        eojev.apply(results, remove=["head"])
    print(f"eurosat, with descriptions: {described_accuracy(quick, runs['eurosat']):.1%}")

    questions = eojev.Task.load("landcover").questions
    rivals = {"quick": quick, "small": eojev.load("small", device="cpu")}
    calls = {name: lambda request, model=model: model.decide([request]) for name, model in rivals.items()}
    seconds = median_seconds(calls, (request | {"questions": questions} for request in requests(256, 1)), 5)
    print(f"one image: quick {seconds['quick']:.2f} s, small {seconds['small']:.2f} s", end=", ")
    print(f"{seconds['small'] / seconds['quick']:.1f}x, in {quick.arithmetic}")


if __name__ == "__main__":
    main()
