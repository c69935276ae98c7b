"""Reads back what a picture shows."""

import io

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image


def colours_at(axes, points):
    """The drawn colour at each point, in the coordinates of the axes' data."""
    canvas = FigureCanvasAgg(axes.get_figure(root=True))
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    cols, rows_from_below = axes.transData.transform(points).astype(int).T
    return pixels[len(pixels) - 1 - rows_from_below, cols, :3].astype(int)


def pixels_of(picture):
    """Of a file or a figure."""
    file = io.BytesIO(picture._repr_png_()) if hasattr(picture, "savefig") else picture
    return np.asarray(Image.open(file).convert("RGB"))
