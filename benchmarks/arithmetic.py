"""How far each arithmetic moves the probabilities from float32's, on a folder of real pictures.

python -m benchmarks.arithmetic PICTURES [--model FOLDER_OR_small]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import eojev
from benchmarks import measure
from d3_runtime import distribution
from tests.support import card
from tests.support.checkpoints import SHAPES, import_stock_qwen_without_fla, write_checkpoint
from tests.support.stock import StockReader


def ours(model: Any, requests: list[dict[str, Any]], **arithmetic: Any) -> list[list[float]]:
    responses = eojev.load(model, device="cpu", **arithmetic).decide(requests)
    return [list(distribution(answer).values()) for each in responses for answer in each["answers"].values()]


def report(name: str, given: list[list[float]], exact: list[list[float]]) -> None:
    shifts = np.abs(np.concatenate(given) - np.concatenate(exact))
    changed = sum(np.argmax(one) != np.argmax(other) for one, other in zip(given, exact, strict=True))
    print(f"{name:28} mean {shifts.mean():.4f}, largest {shifts.max():.3f}; {changed} of {len(exact)} answers change")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--model", help="by default a new random checkpoint of d3-lite's shape")
    parser.add_argument("--count", type=int, default=24)
    arguments = parser.parse_args()
    import_stock_qwen_without_fla()
    transformers.logging.disable_progress_bar()
    paths = sorted(path for path in arguments.pictures.rglob("*") if path.suffix in (".jpg", ".png", ".tif"))
    spread = paths[:: max(1, len(paths) // arguments.count)][: arguments.count]
    requests = [{"state": card.STATE, "images": [eojev.read(path)], "questions": card.QUESTIONS} for path in spread]

    print(measure.describe_machine())
    with tempfile.TemporaryDirectory() as scratch:
        model = arguments.model or write_checkpoint(Path(scratch, "d3-lite"), SHAPES["d3-lite"])
        exact = ours(model, requests, dtype="float32")
        report("bfloat16", ours(model, requests, dtype="bfloat16"), exact)
        for dtype in ("bfloat16", "float32"):
            report(f"{dtype} with int8 weights", ours(model, requests, dtype=dtype, quantize="int8"), exact)
        if Path(model, "decision_config.json").exists():
            stock = StockReader.from_folder(Path(model), torch.bfloat16)
            report("the stock model in bfloat16", [p for each in requests for p in stock.probabilities(each)], exact)


if __name__ == "__main__":
    main()
