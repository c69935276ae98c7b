"""The column `chip_key`, by which labels tell their chips from others of the same id. Every scene has an r0_c0."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

KEY_COLUMN = "chip_key"
# A letter comes first, so that no spreadsheet takes a key for a number. Version 1 wrote only the place.
KEY = re.compile(r"k([0-9a-f]{8}|[0-9a-f]{32})")
LAYOUT = np.dtype([("place", ">u4"), ("imagery", ">u2", 2), ("pixels", ">u4"), ("population", ">u4")])
DIGITS = 2 * LAYOUT.itemsize


@dataclass(frozen=True)
class ChipKeys:
    """Short hashes for each of some chips. Zero is for what is not known."""

    place: np.ndarray
    imagery: np.ndarray  # [chips, 2]. It does not depend on how the imagery is rendered.
    pixels: np.ndarray  # They do not depend on the file that holds them.
    population: np.ndarray  # the chips that a sample of their run is drawn from

    @classmethod
    def parse(cls, texts: Sequence[str]) -> "ChipKeys":
        """An empty text says nothing. Raises ValueError with any other text that is no key."""
        digits = []
        for text in texts:
            key = text.strip().lower()
            if key and not KEY.fullmatch(key):
                raise ValueError(text)
            digits.append(key[1:].ljust(DIGITS, "0"))
        records = np.frombuffer(bytes.fromhex("".join(digits)), LAYOUT)
        return cls(records["place"], records["imagery"], records["pixels"], records["population"])

    @classmethod
    def of_digests(cls, digests: np.ndarray) -> "ChipKeys":
        """For a copy of the results table, which has the column `digest` in place of keys."""
        unknown = np.zeros(len(digests), np.uint32)
        return cls(unknown, np.zeros((len(digests), 2), np.uint16), cls.pixels_of(digests), unknown)

    @staticmethod
    def pixels_of(digests: np.ndarray) -> np.ndarray:
        """Only a digest's leading digits survive a float column or a spreadsheet."""
        return (digests.astype(np.int64) >> 36).astype(np.uint32)

    def texts(self) -> pa.Array:
        records = np.empty(len(self.place), LAYOUT)
        for name, part in vars(self).items():
            records[name] = part
        digits = pa.py_buffer(records.tobytes().hex().encode())
        joined = pa.FixedSizeBinaryArray.from_buffers(pa.binary(DIGITS), len(records), [None, digits])
        return pc.binary_join_element_wise("k", joined.cast(pa.binary()).cast(pa.string()), "")

    def is_other_ground(self, own: "ChipKeys") -> np.ndarray:
        return (self.place != 0) & (self.place != own.place)

    def is_other_imagery(self, own: "ChipKeys") -> np.ndarray:
        """Adding the views of another sensor, such as radar, or leaving them out does not make it other imagery."""
        is_known = self.imagery.any(1) | (self.pixels != 0)
        has_the_pixels = (self.pixels != 0) & (self.pixels == own.pixels)
        (first, others), (own_first, own_others) = self.imagery.T, own.imagery.T
        has_the_views = (first == own_first) & ((others == own_others) | (others == 0) | (own_others == 0))
        return is_known & ~has_the_pixels & ~has_the_views

    def is_other_population(self, own: "ChipKeys") -> np.ndarray:
        return (self.population != 0) & (self.population != own.population)
