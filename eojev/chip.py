"""The unit of work: one place, its pictures, and what is known about it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import shapely
from PIL import Image

from eojev.questions import Questions


@dataclass(frozen=True)
class Chip:
    index: int  # its place in the source
    id: str
    state: str
    questions: Questions
    images: tuple[Image.Image, ...] = ()
    status: Literal["ok", "nodata", "error"] = "ok"
    message: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # option keys or numbers, by question
    geometry: shapely.Geometry | None = None  # in the source's CRS
    valid_fraction: float | None = None
    area_m2: float | None = None  # of valid ground that no other chip counts
    scene: int | None = None
    corner: tuple[int, int] | None = None  # row and column of a tile's first pixel in its scene
    features: Mapping[str, np.ndarray] = field(default_factory=dict)  # what a head can learn from, by name
    measure_bands: Callable[[], Mapping[str, np.ndarray]] = dict  # more features, which take more reading

    @property
    def pixels(self) -> int:
        return sum(image.width * image.height for image in self.images)

    @property
    def digest(self) -> int:
        """Of what the model is shown. It finds a head's training chips again, in any run and under any id."""
        content = [image.tobytes() for image in self.images] or [repr((self.state, dict(self.questions))).encode()]
        return int.from_bytes(hashlib.sha256(b"".join(content)).digest()[:8], signed=True)
