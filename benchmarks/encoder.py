"""The fast pass on DINOv2-small: heads on EuroSAT and UC Merced, and a granule through the command.

    python -m benchmarks.encoder EUROSAT UC_MERCED WORK [heads] [granule]

Both are folders of class folders. Every accuracy is on chips that took no part in fitting.
"""

import argparse
import logging
import shutil
import time
from pathlib import Path

import torch
from transformers import pipeline

import eojev
from benchmarks.granule import CHIPS_ACROSS, GRANULE_OPTIONS, write_granule
from benchmarks.heads import compare_heads, whole_loop
from benchmarks.measure import matrix_rate
from benchmarks.processes import command
from d3_runtime.local.placement import Placement
from eojev.asking.encoders import DEFAULT_ENCODER

PIPELINE_CHIPS = 128
# The linear layers of 8 blocks of width 384, for 50 tokens.
FLOPS_PER_CHIP = 2 * 8 * 12 * 384**2 * 50


def fast_run(source: Path, task: str, out: Path) -> eojev.Results:
    return eojev.apply(eojev.run(source, task, out=out, fast=True), remove=["head", "policy"])


def pipeline_rate(eurosat: Path, dtype: torch.dtype) -> float:
    """In chips a second, at its best batch size."""
    extract = pipeline("image-feature-extraction", DEFAULT_ENCODER, device="cpu", dtype=dtype)
    files = [str(file) for file in sorted(eurosat.glob("*/*.jpg"))[:PIPELINE_CHIPS]]
    rates = []
    for batch_size in (1, 1, 8):  # The first is a warm-up.
        start = time.perf_counter()
        extract(files, batch_size=batch_size, return_tensors=True)
        rates.append(len(files) / (time.perf_counter() - start))
    return max(rates)


def granule(eurosat: Path, work: Path) -> None:
    scene = write_granule(eurosat, work / "granule.tif")
    shutil.rmtree(work / "granule", ignore_errors=True)
    options = [f"--{name}={value}" for name, value in GRANULE_OPTIONS.items()]
    measured = command("run", scene, "-t", "landcover", "--fast", "-o", work / "granule", *options)
    rate = CHIPS_ACROSS**2 / measured.seconds
    placement = Placement.choose("cpu")
    floor = matrix_rate(placement, 2048) / FLOPS_PER_CHIP
    stock = pipeline_rate(eurosat, placement.dtype)
    print(f"a granule in {placement.arithmetic}: {measured}, {rate:.1f} chips/s")
    print(f"the floor allows {floor:.0f} chips/s; transformers' pipeline makes {stock:.1f}, so {rate / stock:.1f}x")


def heads(eurosat: Path, uc_merced: Path, work: Path) -> None:
    euro = fast_run(eurosat, "landcover", work / "eurosat-fast")
    for per_class in (5, 20, 50):
        compare_heads("EuroSAT", euro, per_class)
    whole_loop("EuroSAT", euro, 50, 500, max_error=0.05)
    compare_heads("UC Merced", fast_run(uc_merced, "landuse", work / "merced-fast"), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("eurosat", "uc_merced", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("cases", nargs="*", default=["heads", "granule"])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    arguments.work.mkdir(parents=True, exist_ok=True)
    if "heads" in arguments.cases:
        heads(arguments.eurosat, arguments.uc_merced, arguments.work)
    if "granule" in arguments.cases:
        granule(arguments.eurosat, arguments.work)


if __name__ == "__main__":
    main()
