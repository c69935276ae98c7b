"""The unit of work: one place, its pictures, and what is known about it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import shapely
from PIL import Image

from d3_runtime import Picture
from eojev.core.features import FeatureSpec
from eojev.tasks.questions import Questions


@dataclass(frozen=True)
class Chip:
    index: int  # its place in the source
    id: str
    state: str
    questions: Questions
    pictures: tuple[Picture, ...] = ()
    digest: int | None = None  # of its own pixels. It finds a head's training chips again under any id.
    status: Literal["ok", "nodata", "error"] = "ok"
    message: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # option keys or numbers, by question
    geometry: shapely.Geometry | None = None  # in the source's CRS
    valid_fraction: float | None = None
    area_m2: float | None = None  # of valid ground that no other chip counts
    metres: float | None = None  # its side on the ground
    scene: int | None = None
    corner: tuple[int, int] | None = None  # row and column of a tile's first pixel in its scene
    own_pixels: np.ndarray | None = None  # of its pictures, where the rest is a neighbour's ground or mirrored
    features: Mapping[FeatureSpec, np.ndarray] = field(default_factory=dict)  # what a head can learn from

    @property
    def images(self) -> list[Image.Image]:
        return [Image.fromarray(picture.pixels) for picture in self.pictures]

    @property
    def images_to_label(self) -> list[Image.Image]:
        """With all that is not its own ground dimmed."""
        if self.own_pixels is None:
            return self.images
        own = Image.fromarray(self.own_pixels)
        return [Image.composite(image, image.point(_dimmed), own.resize(image.size)) for image in self.images]

    @property
    def pixel_count(self) -> int:
        return sum(picture.pixels.size // 3 for picture in self.pictures)

    def without_data(self, reason: str) -> "Chip":
        return replace(self, status="nodata", message=reason, pictures=(), features={})

    def failed(self, error: Exception) -> "Chip":
        return replace(self, status="error", message=str(error), digest=None, features={})

    def with_features(self, features: Mapping[FeatureSpec, np.ndarray]) -> "Chip":
        return replace(self, features={**self.features, **features})

    def with_digest(self) -> "Chip":
        return replace(self, digest=int.from_bytes(self._content_hash()[:8], signed=True))

    def digested(self) -> "Chip":
        """With a digest, if it was read and has none yet."""
        return self.with_digest() if self.status == "ok" and self.digest is None else self

    def _content_hash(self) -> bytes:
        """Starts with the SHA-256 of its pictures end to end, or else of its text. Stored heads depend on that."""
        if not self.pictures:
            return hashlib.sha256(repr((self.state, dict(self.questions))).encode()).digest()
        if len(self.pictures) == 1:
            return self.pictures[0].digest
        joined = hashlib.sha256()
        for picture in self.pictures:
            joined.update(picture.pixels.data)
        return joined.digest()


def _dimmed(level: int) -> int:
    """Towards grey, since dark would pass for shadow."""
    return 96 + level // 4
