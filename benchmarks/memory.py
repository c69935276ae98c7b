"""Peak memory of one answer on the CPU, counting the mapped weights.

python -m benchmarks.random_checkpoint eo-jev FOLDER && python -m benchmarks.memory FOLDER
"""

import resource
import sys
import time

import eojev
from benchmarks import measure

if __name__ == "__main__":
    start = time.perf_counter()
    model = eojev.load(sys.argv[1], device="cpu")
    parameters = sum(weight.numel() for name, weight in model.network.named_parameters() if name != "readout.weight")
    print(f"{measure.describe_machine()}\n{parameters:,} parameters, loaded in {time.perf_counter() - start:.0f} s")
    for turn, request in zip(("first", "second"), measure.requests(256, 3), strict=False):
        start = time.perf_counter()
        model.decide([request])
        print(f"three questions at 256 px, {turn} time: {time.perf_counter() - start:.1f} s")
    print(f"peak resident memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")
