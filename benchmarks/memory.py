"""Peak memory of loading and answering on the CPU, counting the mapped weights.

python -m benchmarks.random_checkpoint eo-jev FOLDER && python -m benchmarks.memory FOLDER [--quantize int8]
"""

import argparse
import itertools
import resource
import time

import eojev
from benchmarks import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--dtype")
    parser.add_argument("--quantize")
    arguments = parser.parse_args()
    start = time.perf_counter()
    model = eojev.load(arguments.folder, device="cpu", dtype=arguments.dtype, quantize=arguments.quantize)
    parameters = sum(weight.numel() for name, weight in model.network.named_parameters() if name != "readout.weight")
    print(f"{measure.describe_machine()}; {model.arithmetic}")
    print(f"{parameters:,} parameters, loaded in {time.perf_counter() - start:.0f} s; {peak()}")
    for side, questions, turns in ((256, 3, 2), (1024, 1, 1)):
        for request in itertools.islice(measure.requests(side, questions), turns):
            start = time.perf_counter()
            model.decide([request])
            print(f"{side} px x {questions}: {time.perf_counter() - start:.1f} s; {peak()}", flush=True)


def peak() -> str:
    return f"at most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB resident so far"


if __name__ == "__main__":
    main()
