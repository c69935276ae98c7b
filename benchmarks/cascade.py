"""The fast pass, a cascade and the full model on EuroSAT, and how busy `eojev run` keeps the model.

    python -m benchmarks.cascade EUROSAT WORK [--second MODEL]

It uses the runs that `benchmarks.heads` left in WORK.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import eojev

TIMED_CHIPS, FULL_MODEL_CHIPS, AUDITED = 100, 16, 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eurosat", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--second", help="escalate to this model, not to small")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    model, fast = eojev.load("small", device="cpu"), arguments.work / "fast"
    second = eojev.load(arguments.second, device="cpu") if arguments.second else model
    head = eojev.teach(fast, per_class=50)
    table = eojev.apply(fast, head=head).to_pandas()
    unseen = table[~table["digest"].isin(head.trained_on("cover"))].sample(frac=1, random_state=0)
    policy = eojev.calibrate(
        fast, unseen[:AUDITED].assign(cover=unseen["label"], draw="random")[["id", "cover", "draw"]]
    )
    task, busy = eojev.Task.load("landcover"), [0.0]
    for each in {model, second}:

        def timed(requests, logits=each.logits):
            start, found = time.perf_counter(), logits(requests)
            busy[0] += time.perf_counter() - start
            return found

        each.logits = timed

    def run(title: str, count: int, **options) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            for id in unseen["id"][AUDITED:][:count]:
                (link := Path(scratch, "chips", id)).parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to((arguments.eurosat / id).resolve())
            second.forget()
            second.system_one(task.state, task.questions, eojev.sample())  # the warm-up
            start, busy[0] = time.perf_counter(), 0.0
            rows = eojev.run(Path(scratch, "chips"), "landcover", out=Path(scratch, "run"), **options).to_pandas()
            seconds = time.perf_counter() - start
        right, asked = rows["answer"] == rows["label"], rows["answered_by"] != "head"
        print(
            f"{title}: {count / seconds:.2f} chips/s, accuracy {right.mean():.0%} of {count}; the model answered "
            f"{asked.mean():.0%} ({right[asked].sum()} right) and was busy {busy[0] / seconds:.1%} of the time",
            flush=True,
        )
        return count / seconds

    run("head on the fast pass", 500, model=model, head=head)
    run("the same, on the cascade's chips", TIMED_CHIPS, model=model, head=head)
    cascade = run("cascade", TIMED_CHIPS, model=model, head=head, policy=policy, escalate=second)
    print(f"the cascade is {cascade / run('full model', FULL_MODEL_CHIPS, model=second):.1f}x the full model")


if __name__ == "__main__":
    main()
