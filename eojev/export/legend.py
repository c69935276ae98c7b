"""The title and the key of a panel of answers."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.typing import ColorType

from eojev.export.answer_layer import AnswerLayer
from eojev.export.colours import option_colours
from eojev.export.figures import plain
from eojev.tasks.options import option_names

MOST_LISTED_IN_FULL = 12  # Past this, only the options that occur are listed, the commonest first.
MOST_LISTED = 20


class Entry(NamedTuple):
    name: str
    chips: int
    colour: ColorType


def remarks_on(layer: AnswerLayer, *, with_promise: bool) -> list[str]:
    view = layer.view
    remarks = list(view.distinct("calibration", layer.name)) if len(layer.answered) else ["no answers yet"]
    if with_promise and view.is_judged(layer.name):
        remarks.append(f"accepted answers: {view.promise(layer.name)}")
    return remarks


def title_of(layer: AnswerLayer, *, with_promise: bool) -> str:
    lines = [plain(layer.question.instructions or layer.name, 55, 3)]
    lines += [plain(f"({remark})", 62) for remark in remarks_on(layer, with_promise=with_promise)]
    return "\n".join(lines)


def draw_key(axes: Axes, layer: AnswerLayer, *, with_counts: bool = True) -> None:
    if layer.question.number:
        bar = axes.inset_axes((1.03, 0, 0.04, 1))
        axes.figure.colorbar(layer.palette, cax=bar, label=plain(layer.question.number.unit))
        return
    entries = _entries(layer)
    handles = [Patch(facecolor=entry.colour, edgecolor="0.3", linewidth=0.5) for entry in entries]
    labels = [plain(entry.name, 34, 1) + (f" ({entry.chips:,})" if with_counts else "") for entry in entries]
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9, borderaxespad=0)


def _entries(layer: AnswerLayer) -> list[Entry]:
    names = option_names(layer.question)
    shown = layer.shown_values(layer.answered)
    counts = np.bincount(shown[shown >= 0].astype(int), minlength=len(names))
    entries = list(map(Entry, names, counts.tolist(), option_colours(layer.question) / 255))
    if len(entries) > MOST_LISTED_IN_FULL:
        occurring = [entry for entry in entries if entry.chips]
        entries = sorted(occurring, key=lambda entry: -entry.chips)[:MOST_LISTED]
    if layer.view.is_judged(layer.name):
        entries.append(Entry("for an analyst", int(np.isnan(shown).sum()), "none"))
    return entries
