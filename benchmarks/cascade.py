"""The fast pass, a cascade and the full model on EuroSAT, and how busy `eojev run` keeps the model.

    python -m benchmarks.cascade EUROSAT WORK [--second MODEL]

It uses the runs that `benchmarks.heads` left in WORK.
"""

import argparse
import functools
import logging
import tempfile
import time
from pathlib import Path

import eojev

TIMED_CHIPS = 100
FULL_MODEL_CHIPS = 16
AUDITED = 500


class Stopwatch:
    """Adds up the time that some models spend in their forward passes."""

    def __init__(self, models) -> None:
        self.seconds = 0.0
        for model in models:
            model.logits = functools.partial(self._timed, model.logits)

    def _timed(self, logits, requests):
        start = time.perf_counter()
        found = logits(requests)
        self.seconds += time.perf_counter() - start
        return found


def linked(source: Path, ids, folder: Path) -> Path:
    for id in ids:
        link = folder / id
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to((source / id).resolve())
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eurosat", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--second", help="escalate to this model, not to small")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    model = eojev.load("small", device="cpu")
    second = eojev.load(arguments.second, device="cpu") if arguments.second else model
    fast = arguments.work / "fast"
    head = eojev.teach(fast, per_class=50)
    table = eojev.apply(fast, head=head).to_pandas()
    unseen = table[~table["digest"].isin(head.trained_on("cover"))].sample(frac=1, random_state=0)
    audit = unseen[:AUDITED].assign(cover=unseen["label"], draw="random")
    policy = eojev.calibrate(fast, audit[["id", "cover", "draw"]])
    task = eojev.Task.load("landcover")
    busy = Stopwatch({model, second})

    def run(title: str, count: int, **options) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            chips = linked(arguments.eurosat, unseen["id"][AUDITED:][:count], Path(scratch, "chips"))
            second.forget()
            second.system_one(task.state, task.questions, eojev.sample())  # the warm-up
            busy.seconds = 0.0
            start = time.perf_counter()
            rows = eojev.run(chips, task, out=Path(scratch, "run"), **options).to_pandas()
            seconds = time.perf_counter() - start
        right = rows["answer"] == rows["label"]
        asked = rows["answered_by"] != "head"
        print(
            f"{title}: {count / seconds:.2f} chips/s, accuracy {right.mean():.0%} of {count}; the model answered "
            f"{asked.mean():.0%} ({right[asked].sum()} right) and was busy {busy.seconds / seconds:.1%} of the time",
            flush=True,
        )
        return count / seconds

    run("head on the fast pass", 500, model=model, head=head)
    run("the same, on the cascade's chips", TIMED_CHIPS, model=model, head=head)
    cascade = run("cascade", TIMED_CHIPS, model=model, head=head, policy=policy, escalate=second)
    full = run("full model", FULL_MODEL_CHIPS, model=second)
    print(f"the cascade is {cascade / full:.1f}x the full model")


if __name__ == "__main__":
    main()
