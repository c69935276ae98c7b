"""The engine beside the method of the format's authors, with random weights built on the device.

The baseline is transformers' Qwen3.5 in bfloat16 with SDPA and FLA, in left-padded batches of 8 questions.

    python -m benchmarks.gpu
"""

import argparse
import importlib.util
import itertools
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from transformers import Qwen3_5Model

from benchmarks import measure
from d3_runtime import read_images
from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.families.hybrid.model import HybridModel
from d3_runtime.local.placement import Placement
from tests.support.checkpoints import SHAPES, import_stock_qwen_without_fla, random_weights, write_settings
from tests.support.stock import StockReader, stock_config


def build_rivals(folder: Path, shape: str, placement: Placement) -> tuple[HybridModel, StockReader]:
    """Both on the same tensors, which never touch the disk."""
    write_settings(folder, SHAPES[shape])
    weights = dict(random_weights(SHAPES[shape], device=str(placement.device)))
    with placement.device:
        stock_model = Qwen3_5Model._from_config(stock_config(folder), dtype=torch.bfloat16, attn_implementation="sdpa")
    stock_model.load_state_dict(weights, assign=True)
    stock = StockReader(folder, stock_model)

    tensors = weights | {"readout.weight": stock.readout}
    in_memory = SimpleNamespace(read=lambda name: tensors[name], mapped=lambda name: tensors[name].cpu())
    with mock.patch("d3_runtime.local.model.StoredTensors", return_value=in_memory):
        return HybridModel(Checkpoint.find(folder), placement, read_images), stock


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="eo-jev")
    parser.add_argument("--device", default="cuda", help="cpu, with --shape tiny, only tries this script out")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--stream", type=int, default=256, help="chips in the stream")
    arguments = parser.parse_args()
    placement = Placement.choose(arguments.device, "bfloat16")
    on_gpu = placement.device.type == "cuda"
    if not on_gpu:
        import_stock_qwen_without_fla()
    elif not importlib.util.find_spec("fla"):
        raise SystemExit("Install the cuda extra: without FLA the baseline is slow and the ratios mean nothing.")

    with tempfile.TemporaryDirectory() as scratch:
        ours, stock = build_rivals(Path(scratch), arguments.shape, placement)
    rate = measure.matrix_rate(placement, 16384 if on_gpu else 1024)
    device_name = torch.cuda.get_device_name(placement.device) if on_gpu else "no GPU"
    print(f"{device_name}; {measure.describe_machine()}; bfloat16 products at {rate / 1e12:.1f} TFLOP/s")
    print(f"{'case':26} {'floor ms':>9} {'eojev ms':>9} {'baseline ms':>12} {'ratio':>6}")

    def compare(label: str, side: int, questions: int, chips: int, repeats: int) -> None:
        inputs = measure.requests(side, questions)
        rivals = {"ours": ours.decide, "stock": lambda batch: [stock.probabilities(each, 8) for each in batch]}
        batches = (list(itertools.islice(inputs, chips)) for _ in itertools.count())
        mine, theirs = (1e3 * seconds / chips for seconds in measure.median_seconds(rivals, batches, repeats).values())
        floor = 1e3 * measure.needed_flops(ours, next(inputs)) / rate
        print(f"{label:26} {floor:9.1f} {mine:9.1f} {theirs:12.1f} {theirs / mine:6.2f}", flush=True)

    for side, questions in itertools.product((256, 1024), (1, 8)):
        compare(f"{side} px x {questions}", side, questions, 1, arguments.repeats)
    compare("256 px stream, each chip", 256, 1, arguments.stream, 2)


if __name__ == "__main__":
    main()
