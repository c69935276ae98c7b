"""The engine beside transformers' decision pipeline (5.23 or later), on a random checkpoint of d3-lite's shape.

python -m benchmarks.cpu [--case 256x3 --case 512x8 ...]
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers

import eojev
from benchmarks import measure
from d3_runtime.hf.pipeline import DecisionPipeline
from d3_runtime.kernels.cpu.products import has_bfloat16_units
from tests.support.checkpoints import SHAPES, import_stock_qwen_without_fla, without_code_pointers, write_checkpoint
from tests.support.stock import as_pipeline_input

OURS = "eojev, system_one"


def peer(folder: Path, dtype: str) -> Callable[[dict[str, Any]], Any]:
    pipeline = transformers.pipeline("decision", model=str(folder), device="cpu", dtype=dtype)
    return lambda request: pipeline(as_pipeline_input(request))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", help="image side x questions (default 256x1, 256x3 and 512x8)")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--checkpoint", type=Path, help="an existing d3 checkpoint, in place of a new random one")
    arguments = parser.parse_args()
    import_stock_qwen_without_fla()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.checkpoint or write_checkpoint(Path(scratch, "d3-lite"), SHAPES["d3-lite"])
        ours = eojev.load(folder, device="cpu")
        # The other dtype is at least twice as slow, and without units for bfloat16 over five times.
        peer_dtype = "bfloat16" if has_bfloat16_units() else "float32"
        rivals = {
            OURS: lambda request: ours.system_one(**request),
            "eojev, pipeline": DecisionPipeline(ours),
            f"transformers, {peer_dtype}": peer(without_code_pointers(folder, Path(scratch, "peer")), peer_dtype),
        }
        rate = measure.matrix_rate(ours.placement, 2048)
        print(f"{measure.describe_machine()}; {ours.arithmetic} products at {rate / 1e9:.0f} GFLOP/s")
        for case in arguments.case or ["256x1", "256x3", "512x8"]:
            inputs = measure.requests(*map(int, case.split("x")))
            seconds = measure.median_seconds(rivals, inputs, arguments.repeats)
            floor = measure.needed_flops(ours, next(inputs)) / rate
            print(f"\n{case}: floor {floor:.2f} s; eojev reaches {floor / seconds[OURS]:.0%} of the product rate")
            for name, taken in seconds.items():
                print(f"  {name:26} {taken:6.2f} s  {taken / seconds[OURS]:5.2f}x", flush=True)

        inputs, alone = measure.requests(256, 3), {OURS: rivals[OURS]}
        quiet = measure.median_seconds(alone, inputs, arguments.repeats)[OURS]
        with measure.busy_neighbour():
            crowded = measure.median_seconds(alone, inputs, arguments.repeats)[OURS]
        calls = measure.torch_calls(lambda: ours.system_one(**next(inputs)))
        print(f"\n256x3: {calls:,} torch calls; {crowded / quiet:.2f} times as long beside one busy process")


if __name__ == "__main__":
    main()
