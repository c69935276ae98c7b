"""What the map and the grid of chips show of each chip, as codes that the page colours."""

from typing import Literal

import numpy as np
import pyarrow as pa

from eojev.labels.columns import CANT_TELL
from eojev.store.table import option_numbers
from eojev.workbench.answers import FOR_AN_ANALYST, NOTHING, Answers
from eojev.workbench.chip_map import NO_CHIP
from eojev.workbench.ledger import Label

Layer = Literal["answers", "uncertainty", "accepted"]

AT_AN_EDGE = 512  # added to a code
MOST_EDGES = 0.25  # of a tile's pixels. With more, they would hide the colours.


def codes_of_chips(answers: Answers, question: str, layer: Layer, labels: dict[int, Label]) -> np.ndarray:
    """By chip number. As in the exported raster, a label counts before an accepted answer."""
    own = answers[question]
    if layer == "answers":
        return own.answer_codes
    if layer == "uncertainty":
        return own.doubt_codes
    codes = np.where(own.is_accepted, own.answer_codes, np.where(own.is_usable, FOR_AN_ANALYST, NOTHING))
    keys = pa.chunked_array([[each.label for each in labels.values()]], pa.string())
    options = option_numbers(keys, answers.view.questions[question])
    is_unclear = (options < 0) | (keys.to_numpy() == CANT_TELL)
    codes[np.fromiter(labels, int)] = np.where(is_unclear, FOR_AN_ANALYST, options)
    return codes.astype(np.uint16)


def tile_of_codes(with_margin: np.ndarray, codes: np.ndarray) -> bytes:
    """Little-endian 16-bit codes, for one of `ChipMap.tile`."""
    chips = with_margin[1:, 1:]
    tile = np.where(chips == NO_CHIP, NOTHING, codes[chips])
    is_edge = (chips != with_margin[:-1, 1:]) | (chips != with_margin[1:, :-1])
    if is_edge.sum() < MOST_EDGES * np.count_nonzero(chips != NO_CHIP):
        tile[is_edge] += AT_AN_EDGE
    return tile.astype("<u2").tobytes()
