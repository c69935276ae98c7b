"""The calls that `--agree 0.97` saves on EuroSAT, with made-up models and with `quick`.

    python -m benchmarks.agreement EUROSAT WORK [chips] [granule] [--seeds N]

It replays the features and the answers of the runs that `benchmarks.encoder` and `benchmarks.quick` left in WORK, so
that a trial takes seconds. Everything else is the product's own.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import eojev
from benchmarks.granule import CHIP, CHIPS_ACROSS, GRANULE_OPTIONS, granule_layout
from d3_runtime import DecisionModel, Logits
from eojev.store.table import option_numbers

SHARE, WRONG = 0.97, 0.04


class Replay(DecisionModel):
    """Knows each chip of a run by its pixels."""

    batch_size = 64

    def __init__(self, run: eojev.Results, answers: np.ndarray) -> None:
        super().__init__("replay", "replay")
        self.chips = {digest: chip for chip, digest in enumerate(run.table["digest"].to_pylist())}
        self.features, self.answers = features_of(run), answers

    def image_features(self, requests, *, fast=False):
        return [{"fast": self.features[self._chip(pictures)]} for pictures in requests]

    def logits(self, requests):
        return [{"cover": Logits(5 * np.eye(10)[self.answers[self._chip(each.pictures)]], 0)} for each in requests]

    def _chip(self, pictures) -> int:
        return self.chips[int.from_bytes(pictures[0].digest[:8], signed=True)]


def features_of(run: eojev.Results) -> np.ndarray:
    store = run.parts.features
    spec = store.best_of_images
    return store.gather({spec: store.sizes[spec]}, np.sort(store.chips)).matrices[spec]


def teachers(chips: eojev.Results, quick: eojev.Results, originals: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Each one's answers to a run whose chips are variants of `originals`."""
    question = chips.questions["cover"]
    truth = option_numbers(chips.table["label"], question)
    x = scale(features_of(chips).astype(float))
    held_out = cross_val_predict(LogisticRegression(C=0.05), x, truth, method="predict_proba")[originals]
    truth = truth[originals]
    rng = np.random.default_rng(seed)
    count = round(WRONG * len(truth))
    of_other_classes = np.where(np.eye(10, dtype=bool)[truth], 0, held_out)
    hardness = of_other_classes.sum(1)
    on_hard_chips, anywhere = truth.copy(), truth.copy()
    hard = rng.choice(len(truth), count, replace=False, p=hardness / hardness.sum())
    on_hard_chips[hard] = of_other_classes[hard].argmax(1)
    some = rng.choice(len(truth), count, replace=False)
    anywhere[some] = (truth[some] + rng.integers(1, 10, count)) % 10
    found = {"the true labels": truth, "4% wrong, mostly on hard chips": on_hard_chips, "4% wrong anywhere": anywhere}
    if len(originals) == len(quick.table):
        found["quick"] = option_numbers(quick.table["answer"], question)
    return found


def trial(title: str, source: Path, fast: eojev.Results, answers: np.ndarray, originals: np.ndarray, **options) -> None:
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        results = eojev.run(
            source, "landcover", model=Replay(fast, answers), fast=True, agree=SHARE, out=out, **options
        )
        asked, record = results.chips_asked, results.manifest.agreement
    agreed = np.mean(option_numbers(results.table["answer"], results.questions["cover"]) == answers)
    taught = np.array(record.taught, int)
    sampled = len(taught) + len(record.sample)
    is_new = ~np.isin(originals, originals[taught]) & ~np.isin(np.arange(len(answers)), record.sample)
    beyond = np.mean(results.table["answered_by"].to_numpy()[is_new] != "head")
    print(
        f"{title}: {len(answers) / asked:.1f}x fewer calls, {agreed:.1%} agree; {len(taught)} taught in "
        f"{len(record.rounds)} rounds, {len(record.sample)} tested, {(asked - sampled) / (len(answers) - sampled):.1%} "
        f"of the rest asked ({beyond:.1%} of those with no taught variant); {time.perf_counter() - start:.0f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eurosat", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=["chips", "granule"])
    parser.add_argument("--seeds", type=int, default=1, help="for the made-up errors")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    work = arguments.work
    chips, quick = eojev.open_run(work / "eurosat-fast"), eojev.open_run(work / "eurosat-quick")
    files, layout = granule_layout(arguments.eurosat)
    for case in arguments.cases:
        source, fast, originals, options = arguments.eurosat, chips, np.arange(len(files)), {}
        if case == "granule":
            source, fast = work / "granule.tif", eojev.open_run(work / "granule")
            rows, columns = (fast.table[name].to_numpy() // CHIP for name in ("row", "col"))
            originals = layout.reshape(CHIPS_ACROSS, -1)[rows, columns] % len(files)
            options = GRANULE_OPTIONS | {"band_statistics": False}
        for seed in range(arguments.seeds):
            for title, answers in teachers(chips, quick, originals, seed).items():
                if not seed or "wrong" in title:
                    trial(f"{len(answers):,} chips, {title}", source, fast, answers, originals, **options)


if __name__ == "__main__":
    main()
