"""A number as a choice among ranges, and back."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

INTERVAL_LEVEL = 0.9
QUANTILES = {"low": (1 - INTERVAL_LEVEL) / 2, "median": 0.5, "high": (1 + INTERVAL_LEVEL) / 2}
# What stands behind a number's interval.
UNCALIBRATED, CROSS_VALIDATED, CONFORMAL = "uncalibrated", "cross-validated", "conformal"
UNCHECKED = "unchecked on such imagery"
UNAUDITED = "carried over and unaudited"
WHOLES = {r"%|\bper ?cent|\bpct\b": 100.0, r"\b(fraction|share|proportion)\b": 1.0}  # by words in a unit
SQUARE_METRES = {"ha": 1e4, "km2": 1e6, "hectare": 1e4, "m2": 1.0, "acre": 4046.8564224}


@dataclass(frozen=True)
class Quantity:
    unit: str
    edges: tuple[float, ...]  # of the ranges or, for a count, every count that is an option
    is_count: bool = False
    # Of a count: its last option is "more than" the one before. Not in the repr, which stored digests hold.
    overflows: bool = field(default=False, repr=False)

    @property
    def floor(self) -> float:
        """A value can lie past the edges, but a quantity whose ranges are not negative is not either."""
        return 0.0 if self.edges[0] >= 0 else -math.inf

    @property
    def ceiling(self) -> float:
        """Of a share. A change in percent, whose ranges start below 0 or go past 100, has none."""
        unit = _plain_unit(self.unit).lower()
        whole = next((value for words, value in WHOLES.items() if re.search(words, unit)), math.inf)
        return whole if self.edges[0] >= 0 and self.edges[-1] <= whole else math.inf

    def describe_limits(self) -> str:
        """To follow the word "number"."""
        if self.ceiling < math.inf:
            return f" from 0 to {self.ceiling:g}"
        return " of 0 or more" if self.floor == 0 else ""

    def options(self) -> list[str]:
        texts = [number_text(edge) for edge in self.edges]
        if self.is_count:
            return [*texts[:-1], f"more than {texts[-2]}" if self.overflows else f"{texts[-1]} or more"]
        return [f"{low} to {high} {self.unit}".strip() for low, high in pairwise(texts)]

    def borders(self) -> np.ndarray:
        """Where one option ends and the next begins."""
        return np.array(self.edges[1:]) - 0.5 if self.is_count else np.array(self.edges[1:-1])

    def option_of(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.borders(), values, side="right")

    def summarise(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        """The expected value and the quantiles of each row, with a range's probability spread evenly over it."""
        edges = np.array(self.edges)
        if self.is_count:
            starts, widths = edges, np.zeros(len(edges))
        else:
            starts, widths = edges[:-1], np.diff(edges)
        summary = {"value": probabilities @ (starts + widths / 2)}
        cumulative = probabilities.cumsum(1)
        rows = np.arange(len(probabilities))
        for name, share in QUANTILES.items():
            option = (cumulative >= share).argmax(1)
            share_of_range_above = (cumulative[rows, option] - share) / probabilities[rows, option]
            summary[name] = starts[option] + widths[option] * (1 - share_of_range_above)
        return summary

    @property
    def is_ratio(self) -> bool:
        """Such as a share or a rate, which it makes no sense to add up."""
        return self.ceiling < math.inf or bool(re.search(r"[/%°]|\bper|\w-\d", _plain_unit(self.unit)))

    def per_area(self) -> tuple[str, float] | None:
        """For a density such as Mg/ha, the unit of a total and the square metres that it is per."""
        unit = _plain_unit(self.unit)
        unit = re.sub(r"\s(\w+)-1$", r"/\1", unit)  # Mg ha-1
        unit = re.sub(r"\s(\w+)-2$", r"/\g<1>2", unit)  # kg m-2
        match = re.fullmatch(r"(.*?)\s*(?:/|\bper\s)\s*(\S+)", unit)
        if not match or match[2].lower() not in SQUARE_METRES:
            return None
        return match[1], SQUARE_METRES[match[2].lower()]

    def parse(self, text: str) -> float | None:
        """None unless `text` is clearly one possible value. 1,250 is not: the comma could mean either."""
        text = text.strip().removesuffix(self.unit).strip().replace("\N{MINUS SIGN}", "-")
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
            return None
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            return None
        return value if math.isfinite(value) and self.floor <= value <= self.ceiling else None


def _plain_unit(unit: str) -> str:
    """Superscripts and carets as plain digits."""
    return unicodedata.normalize("NFKC", unit).replace("^", "").replace("\N{MINUS SIGN}", "-")


def number_text(value: float | np.floating) -> str:
    return np.format_float_positional(value, trim="-")
