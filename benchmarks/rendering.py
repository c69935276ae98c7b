"""EuroSAT's 13-band chips, rendered here, against the JPEGs that its authors made of them.

python -m benchmarks.rendering EUROSAT_MS EUROSAT_RGB
"""

import logging
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import eojev

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    stacks, jpegs = map(Path, sys.argv[1:])
    differences = [
        np.abs(
            np.array(eojev.read(path, sensor="sentinel2-l1c"), float)
            - Image.open(jpegs / path.relative_to(stacks).with_suffix(".jpg"))
        ).mean()
        for path in stacks.glob("*/*.tif")
    ]
    print(f"{len(differences)} chips, grey levels apart: mean {np.mean(differences):.2f}, worst {max(differences):.2f}")
