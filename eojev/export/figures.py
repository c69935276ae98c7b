"""What all figures share. They are built without pyplot, so they need no screen and leave no global state."""

import base64
import io
import textwrap
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure as PlainFigure
from PIL import Image


class Figure(PlainFigure):
    """Shows itself in a notebook."""

    def _repr_png_(self) -> bytes:
        return self.png()

    def png(self) -> bytes:
        file = io.BytesIO()
        # The file is still right when a font lacks a user's script, and one warning per glyph helps nobody.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.savefig(file, format="png", dpi=110, bbox_inches="tight", pad_inches=0.15)
        return file.getvalue()

    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png()).decode()}"


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def plain(text: str, width: int = 40, lines: int = 2) -> str:
    """A user's text, short enough for a label, and with no dollar signs that matplotlib would read as maths."""
    return textwrap.fill(text, width, max_lines=lines, placeholder="...").replace("$", r"\$")


def side_by_side(images: Sequence[Image.Image], tallest: int) -> np.ndarray:
    height = min(tallest, max(image.height for image in images))
    gap = np.full((height, max(1, height // 40), 3), 255, np.uint8)
    parts = []
    for image in images:
        width = max(1, round(image.width * height / image.height))
        parts += [np.asarray(image.resize((width, height))), gap]
    return np.hstack(parts[:-1])
