"""The pictures of the chips that a search found."""

import logging
import math

from eojev.core.progress import progress
from eojev.export.figures import Figure, new_figure, plain, side_by_side
from eojev.overlays.view import RunView
from eojev.sources.inputs import SourceLike
from eojev.sources.read_ahead import read_ahead

log = logging.getLogger(__name__)

MOST_CHIPS_SHOWN = 200
PICTURES_ACROSS = 10
PICTURE_INCHES, CAPTION_INCHES = 1.4, 0.4
TALLEST_PICTURE = 300  # in pixels


def draw_contact_sheet(view: RunView, moved_to: SourceLike | None) -> Figure:
    """`view` has only the rows to show, with their `similarity`."""
    if view.chips_done > MOST_CHIPS_SHOWN:
        log.warning("A contact sheet shows the first %d of the %d chips.", MOST_CHIPS_SHOWN, view.chips_done)
    rows = view.table.take(view.first_rows()[:MOST_CHIPS_SHOWN]).to_pylist()
    imagery = view.reopened(moved_to)
    views = max(1, len(view.manifest.appearance))
    across = max(1, min(len(rows), PICTURES_ACROSS // views))
    down = max(1, math.ceil(len(rows) / across))
    width, height = across * views * PICTURE_INCHES, down * (PICTURE_INCHES + CAPTION_INCHES)
    figure = new_figure(width, height)
    figure.set_layout_engine("none")  # Solving a layout takes seconds for so many panels.
    margins = {"left": 0, "right": 1, "bottom": 0, "top": 1 - CAPTION_INCHES / height, "wspace": 0.06}
    panels = figure.subplots(down, across, squeeze=False, gridspec_kw=margins | {"hspace": 0.34}).ravel()
    for axes in panels:
        axes.set_axis_off()
    chips = progress(read_ahead(imagery.source, [row["chip"] for row in rows]), "Chips", total=len(rows), delay=2)
    for rank, (axes, chip, row) in enumerate(zip(panels, chips, rows, strict=False), 1):
        imagery.check_chip(chip, row)
        name = row["id"] if len(row["id"]) <= 24 * views else f"...{row['id'][-21 * views :]}"
        axes.set_title(f"{rank}.  {row['similarity']:.2f}\n{plain(name, 24 * views, 1)}", fontsize=7, pad=3)
        if chip.pictures:
            axes.imshow(side_by_side(chip.images_to_label, TALLEST_PICTURE))
    return figure
