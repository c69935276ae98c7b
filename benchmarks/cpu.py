"""The engine beside transformers' decision pipeline (5.23 or later), on a random checkpoint of d3-lite's shape.

python -m benchmarks.cpu [--case 256x3 --case 512x8 ...]
"""

import argparse
import tempfile
from pathlib import Path

import torch
import transformers

import eojev
from benchmarks import measure
from benchmarks.random_checkpoint import SHAPES, import_stock_qwen_without_fla, without_code_pointers, write_checkpoint
from benchmarks.stock import as_pipeline_input
from d3_runtime.kernels import select_linear


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", help="image side x questions (default 256x3)")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--checkpoint", type=Path, help="an existing d3 checkpoint, in place of a new random one")
    parser.add_argument("--default", action="store_true", help="also time the pipeline's slow default, bfloat16")
    arguments = parser.parse_args()
    import_stock_qwen_without_fla()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.checkpoint or write_checkpoint(Path(scratch, "d3-lite"), SHAPES["d3-lite"])
        plain_folder = str(without_code_pointers(folder, Path(scratch, "for-transformers")))
        ours = eojev.load(folder, device="cpu")
        exact = transformers.pipeline("decision", model=plain_folder, device="cpu", dtype=torch.float32)
        rivals = {
            "eojev": lambda request: ours.decide([request]),
            "pipeline, float32": lambda request: exact(as_pipeline_input(request)),
        }
        if arguments.default:
            default = transformers.pipeline("decision", model=plain_folder, device="cpu")
            rivals[f"pipeline, default ({default.dtype})"] = lambda request: default(as_pipeline_input(request))
        rate = measure.matrix_rate(select_linear(ours.placement), 2048, torch.float32)
        print(f"{measure.describe_machine()}; float32 products at {rate / 1e9:.0f} GFLOP/s")
        for case in arguments.case or ["256x3"]:
            inputs = measure.requests(*map(int, case.split("x")))
            seconds = measure.median_seconds(rivals, inputs, arguments.repeats)
            floor = measure.needed_flops(ours, next(inputs)) / rate
            print(f"\n{case}: floor {floor:.2f} s; eojev reaches {floor / seconds['eojev']:.0%} of the product rate")
            for name, taken in seconds.items():
                print(f"  {name:36} {taken:6.2f} s  {taken / seconds['eojev']:5.2f}x", flush=True)


if __name__ == "__main__":
    main()
