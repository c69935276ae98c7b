"""Writes a checkpoint in the published d3 layout, with random weights. Its answers mean nothing.

python -m benchmarks.random_checkpoint eo-jev FOLDER
"""

import argparse
from pathlib import Path

from tests.support.checkpoints import SHAPES, write_checkpoint

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write_checkpoint(arguments.folder, SHAPES[arguments.shape])
