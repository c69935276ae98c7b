"""How often the pixels are judged rightly, and what the filling of edge tiles is worth.

python -m benchmarks.pictures offset EUROSAT_MS
python -m benchmarks.pictures fill PHOTOS CLOUDY_SCENE...
python -m benchmarks.pictures edges EUROSAT_RGB
"""

import io
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image

import eojev
from benchmarks.heads import first_of_each_class
from eojev.imagery.fill import find_fills
from eojev.imagery.mirror import mirrored_into_gaps
from tests.support.scenes import diamond

TEN_BANDS = [2, 3, 4, 5, 6, 7, 8, 13, 11, 12]  # of EuroSAT's 13, without the cirrus band that would give it away
TAUGHT, JUDGED = 50, 30  # chips of each class


def offset(eurosat: Path) -> None:
    for added in (0, 1000):
        outcomes: Counter[str] = Counter()
        for path in sorted(eurosat.glob("*/*.tif")):
            with rasterio.open(path) as file:
                values = file.read(TEN_BANDS) + added
            right = eojev.read(values, sensor="sentinel2-l1c", offset=-added)
            try:
                outcomes["right" if eojev.read(values, sensor="sentinel2-l1c") == right else "wrong"] += 1
            except eojev.DecisionError:
                outcomes["asked"] += 1
        print(f"with {added} added: {dict(outcomes)}")


def fill(photos: Path, *cloudy: Path) -> None:
    pictures = [np.asarray(Image.open(path)) for path in sorted(photos.glob("*/*.jpg"))]
    surveys = [
        np.where(diamond(256)[..., None], each, np.uint8(255)) for each in pictures if each.shape[:2] == (256, 256)
    ]
    clouds = [crop for scene in cloudy for crop in _white_in_a_corner(np.asarray(eojev.read(scene)))]
    for name, cases in {"photos": pictures, "photos on white": surveys, "crops with cloud in a corner": clouds}.items():
        exact = sum(_has_white_fill(each, is_lossy=False) for each in cases)
        lossy = sum(_has_white_fill(_as_jpeg(each), is_lossy=True) for each in cases)
        print(f"{len(cases)} {name}: white fill is found in {exact}, and in {lossy} after JPEG")


def edges(eurosat: Path) -> None:
    model = eojev.load("small")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        taught = first_of_each_class(eurosat, work / "taught", TAUGHT)
        head = eojev.teach(eojev.run(taught, "landcover", model=model, out=work / "teaching", fast=True))
        paths = [path for kind in sorted(eurosat.glob("*/")) for path in sorted(kind.glob("*.jpg"))[TAUGHT:][:JUDGED]]
        pictures = [np.asarray(Image.open(path)) for path in paths]
        labels = {str(number): path.parent.name for number, path in enumerate(paths)}
        for columns in (8, 24, 40, 64):
            valid = np.tile(np.arange(64) < columns, (64, 1))
            fillings = {
                "black": [each * valid[..., None] for each in pictures],
                "mirrored": [mirrored_into_gaps(each, valid) for each in pictures],
            }
            for name, chips in fillings.items():
                results = eojev.run(chips, "landcover", model=model, out=work / f"{name}-{columns}", head=head)
                print(
                    f"{columns} columns, {name}: {eojev.evaluate(results, labels)['cover']['accuracy']:.0%}", flush=True
                )


def _white_in_a_corner(picture: np.ndarray) -> Iterator[np.ndarray]:
    for side in (64, 128, 256):
        for top in range(0, picture.shape[0] - side + 1, side // 2):
            for left in range(0, picture.shape[1] - side + 1, side // 2):
                crop = picture[top : top + side, left : left + side]
                if (crop[:: side - 1, :: side - 1] == 255).all(2).any():
                    yield crop


def _as_jpeg(picture: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "jpeg", quality=80)
    return np.asarray(Image.open(file))


def _has_white_fill(picture: np.ndarray, is_lossy: bool) -> bool:
    fills = find_fills(lambda window: picture[window.toslices()].transpose(2, 0, 1), picture.shape[:2], is_lossy)
    return any(each.value for each in fills)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    case, *folders = sys.argv[1:]
    {"offset": offset, "fill": fill, "edges": edges}[case](*map(Path, folders))
