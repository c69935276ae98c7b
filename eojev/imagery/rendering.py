"""How stored values become colours: the complete recipe."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from eojev.imagery.raster import Palette

Range = tuple[float, float]

EIGHT_BIT = "8-bit colours"
VISIBLE_RANGE = (0.0, 0.275)  # of reflectance, as in EuroSAT


class Rendering(BaseModel):
    """Fixed before the first chip is read, and the same for all of them."""

    model_config = ConfigDict(frozen=True)

    sensor: str | None
    bands: tuple[str, ...]
    positions: tuple[int, ...]  # of those bands in the product, from 0
    # "display": 8-bit colours. "stretch": ranges measured on the imagery. The last three are radar.
    curve: Literal["display", "palette", "linear", "stretch", "decibels", "power", "amplitude"]
    scale: float = 1.0
    offset: float = 0.0
    ranges: tuple[Range, ...] = ((0, 255),)  # one for all channels, or one each
    amplitude_gain: float = -83.0  # dB = 20 log10(amplitude) + this. The default is PALSAR-2's.
    false_colour: bool = False
    reasons: tuple[str, ...] = ()

    @property
    def is_radar(self) -> bool:
        return self.curve in ("decibels", "power", "amplitude")

    @property
    def is_untouched(self) -> bool:
        """The file's own colours."""
        return self._has_own_levels and not self._is_scaled and not self.false_colour

    @property
    def looks_like_a_photo(self) -> bool:
        return not (self.is_radar or self.false_colour)

    @property
    def is_usual_true_colour(self) -> bool:
        """Reflectance as EuroSAT's pictures show it."""
        return self.looks_like_a_photo and len(self.bands) == 3 and set(self.ranges) == {VISIBLE_RANGE}

    def describe(self) -> str:
        shown = list(self.bands)
        if self.is_radar and len(self.bands) == 2:
            shown.append(" - ".join(self.bands))
        parts = [f"{self.sensor}:"] if self.sensor else []
        parts.append(", ".join(shown))
        if self._is_scaled:
            parts.append(f"as (value {self.offset:+g}) x {self.scale:g}")
        parts.append("in their own colours" if self._has_own_levels else f"shown from {self._spans()}")
        if self.is_radar:
            parts.append("dB")
        return "; ".join([" ".join(parts), *self.reasons])

    def appearance(self) -> str:
        """What the model gets to see, whatever the storage. Heads and policies are bound to this."""
        if self.is_untouched:
            return EIGHT_BIT
        is_true_colour = self.looks_like_a_photo and len(self.bands) > 1
        bands = "true colour" if is_true_colour else ", ".join(self.bands)
        return f"{self.sensor or ''} {bands} from {self._spans()}".lstrip()

    def physical(self, stored: np.ndarray) -> np.ndarray:
        """Reflectance, decibels, or whatever the scale and offset make."""
        values = stored + np.float32(self.offset)
        values *= np.float32(self.scale)
        if self.curve in ("power", "amplitude"):
            decibels = 10 * np.log10(np.maximum(values, 1e-10))
            return 2 * decibels + self.amplitude_gain if self.curve == "amplitude" else decibels
        return values

    def colours(self, stored: np.ndarray, palette: Palette | None = None) -> tuple[np.ndarray, np.ndarray]:
        """[bands, height, width] with NaN for no data, as RGB [height, width, 3] and where it is valid."""
        valid = ~np.isnan(stored).any(0)
        if self.curve == "palette":
            codes = np.nan_to_num(stored[0]).astype(int)
            rgba = np.array(palette, np.uint8).take(codes, axis=0, mode="clip")
            valid &= rgba[..., 3] > 0
            return rgba[..., :3] * valid[..., None], valid
        values = self.physical(stored)
        if len(values) == 2:
            values = np.stack([*values, values[0] - values[1]])
        low, high = np.array(self.ranges, np.float32).T[..., None, None]
        values -= low
        values *= 255 / (high - low)
        if not valid.all():
            np.copyto(values, 0, where=~valid)
        levels = np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8)
        channels = list(levels) if len(levels) == 3 else [levels[0]] * 3
        return np.dstack(channels), valid

    @property
    def _has_own_levels(self) -> bool:
        return self.curve in ("display", "palette") and self.ranges == ((0, 255),)

    @property
    def _is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def _spans(self) -> str:
        return " / ".join(f"{low:.4g} to {high:.4g}" for low, high in dict.fromkeys(self.ranges))
