"""The unit of work: one place, its pictures, and what is known about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import shapely
from PIL import Image

from d3_runtime import Question


@dataclass(frozen=True)
class Chip:
    index: int  # its place in the source
    id: str
    state: str
    questions: Mapping[str, Question]
    images: tuple[Image.Image, ...] = ()
    status: Literal["ok", "nodata", "error"] = "ok"
    message: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # option keys, by question
    geometry: shapely.Geometry | None = None  # in the source's CRS
    valid_fraction: float | None = None
    area_m2: float | None = None  # of valid ground that no other chip counts
    scene: int | None = None
    corner: tuple[int, int] | None = None  # row and column of a tile's first pixel in its scene
    features: Mapping[str, np.ndarray] = field(default_factory=dict)  # what a head can learn from, by name
