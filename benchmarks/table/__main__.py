"""Every feature through each interface that has it, on a small and a large input, beside its peer or its floor.

    python -m benchmarks.table WORK [FEATURE ...]

It needs the extra `bench`. The inputs are made in WORK, where they take 3 GB, and are kept for the next time. Another
folder gets other inputs. With all features it takes about 25 minutes on two cores.
"""

import argparse
import logging
import os
from pathlib import Path

from benchmarks.measure import describe_machine
from benchmarks.table import asking, exporting, mapping, trusting
from benchmarks.table.inputs import Inputs
from benchmarks.table.timing import HEADER

FEATURES = asking.FEATURES | mapping.FEATURES | trusting.FEATURES | exporting.FEATURES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=f"any of: {', '.join(FEATURES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.features) - set(FEATURES):
        parser.error(f"unknown features: {', '.join(sorted(unknown))}")
    logging.disable(logging.WARNING)
    os.environ["TQDM_DISABLE"] = "1"  # for the processes that it starts
    print(f"{describe_machine()}\n\n{HEADER}")
    for name in arguments.features or FEATURES:
        for is_large in (False, True):
            for row in FEATURES[name](Inputs(arguments.work.resolve(), is_large)):
                print(row.text(name), flush=True)


if __name__ == "__main__":
    main()
