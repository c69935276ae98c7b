"""Heads on EuroSAT and UC Merced with the small model, and the whole loop from labels to a certified policy.

    python -m benchmarks.heads EUROSAT UC_MERCED WORK

Both are folders of class folders. Runs in WORK resume. Every accuracy is on chips that took no part in fitting.
"""

import argparse
import functools
import logging
import time
from pathlib import Path

import numpy as np

import eojev

SEEDS = range(5)
FULL_MODEL_CHIPS = 50  # of each EuroSAT class: the whole model takes seconds for each


def first_of_each_class(source: Path, folder: Path, count: int) -> Path:
    for kind in (path for path in source.iterdir() if path.is_dir() and not (folder / path.name).exists()):
        (folder / kind.name).mkdir(parents=True)
        for path in sorted(kind.glob("*.jpg"))[:count]:
            (folder / kind.name / path.name).symlink_to(path.resolve())
    return folder


def finished(out: Path, source: Path, task: str, **options) -> eojev.Results:
    if not (out / "results.parquet").exists():
        eojev.run(source, task, model=small(), out=out, **options)
    return eojev.apply(out, remove=["head", "policy"])


@functools.cache
def small():
    return eojev.load("small", device="cpu")


def accuracy(results: eojev.Results) -> float:
    return next(iter(eojev.evaluate(results).values()))["accuracy"]


def compare_heads(title: str, results: eojev.Results, per_class: int) -> None:
    start = time.perf_counter()
    heads = [eojev.teach(results, per_class=per_class, seed=seed) for seed in SEEDS]
    seconds = (time.perf_counter() - start) / len(heads)
    scores = [accuracy(eojev.apply(results, head=head)) for head in heads]
    colour = [
        accuracy(eojev.apply(results, head=eojev.teach(results, per_class=per_class, seed=s, features=["colour"])))
        for s in SEEDS
    ]
    spread = f"{min(scores):.1%} to {max(scores):.1%}"
    print(
        f"{title}, {per_class} each: {np.mean(scores):.1%} ({spread}), colour {np.mean(colour):.1%}, {seconds:.1f} s",
        flush=True,
    )


def whole_loop(title: str, results: eojev.Results, per_class: int, audited: int, max_error: float = 0.1) -> None:
    """Teach, audit a random sample, certify, and judge by the chips that were in neither."""
    found = []
    for seed in SEEDS:
        head = eojev.teach(results, per_class=per_class, seed=seed)
        table = eojev.apply(results, head=head).to_pandas()
        unseen = table[~table["digest"].isin(head.trained_on("cover"))].sample(frac=1, random_state=seed)
        audit = unseen[:audited].assign(cover=unseen["label"], draw="random")[["id", "cover", "draw"]]
        policy = eojev.calibrate(results.path, audit, max_error=max_error)
        rest = eojev.apply(results.path, policy=policy).to_pandas().loc[unseen.index[audited:]]
        accepted = rest[rest["accepted"]]
        found.append((rest["accepted"].mean(), (accepted["answer"] != accepted["label"]).mean()))
        eojev.apply(results, remove=["policy"])
    each = ", ".join(f"{coverage:.0%} at {error:.1%}" for coverage, error in found)
    print(
        f"{title}, {per_class} a class, audit of {audited}: coverage {np.mean(found, 0)[0]:.0%} ({each} error)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("eurosat", "uc_merced", "work"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    work = arguments.work
    logging.disable(logging.WARNING)
    euro = finished(
        work / "euro", first_of_each_class(arguments.eurosat, work / "eurosat", FULL_MODEL_CHIPS), "landcover"
    )
    merced = finished(work / "ucm", arguments.uc_merced, "landuse")
    fast = finished(work / "fast", arguments.eurosat, "landcover", fast=True)
    print(f"zero-shot: EuroSAT {accuracy(euro):.1%}, UC Merced {accuracy(merced):.1%}")
    for title, results, counts in (
        ("EuroSAT", euro, (5, 20)),
        ("UC Merced", merced, (2,)),
        ("EuroSAT, fast", fast, (5, 20, 50)),
    ):
        for count in counts:
            compare_heads(title, results, count)
    whole_loop("EuroSAT", euro, 20, 200)
    whole_loop("EuroSAT, fast", fast, 20, 500)
    whole_loop("EuroSAT, fast", fast, 50, 500)


if __name__ == "__main__":
    main()
