"""Which chips to show a person. Each queue returns chip numbers in the order to label them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.fitting.variety import diverse_chips
from eojev.labels.columns import DIVERSE_DRAW, RANDOM_DRAW, UNCERTAIN_DRAW, labels_in
from eojev.overlays.arrays import are_accepted
from eojev.overlays.view import RunView

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidates:
    view: RunView
    questions: Sequence[str]
    rows: pa.Table  # the usable ones of those questions
    open_rows: pa.Table  # those of them that need a label
    needing: np.ndarray  # the chips that have an open row
    labelled: np.ndarray  # the other chips that have a label

    @classmethod
    def of(cls, view: RunView, table: pa.Table, questions: Sequence[str]) -> "Candidates":
        """`table` is the run's, with the labels that count."""
        rows = table.filter((pc.field("status") == "ok") & pc.field("question").isin(pa.array(questions, pa.string())))
        open_rows = rows.filter(pc.field("label").is_null())
        for name in questions:
            if view.head:  # Its training chips have labels somewhere, and could not judge it anyway.
                is_trained = pc.field("digest").isin(view.head.trained_on(name, directly=True))
                open_rows = open_rows.filter(~((pc.field("question") == name) & is_trained))
        needing = np.unique(open_rows["chip"].to_numpy())
        with_a_label = rows.filter(pc.field("label").is_valid())["chip"].to_numpy()
        return cls(view, questions, rows, open_rows, needing, np.setdiff1d(with_a_label, needing))


def labels_of_the_run(view: RunView) -> pa.Table:
    """Without those of its source, if that would leave nothing to label."""
    own = labels_in(view.table)
    is_open = pc.and_(view.table["label"].is_null(), pc.equal(view.table["status"], "ok"))
    if pc.any(is_open).as_py():
        return own
    if len(view.labels) < len(own):
        log.warning("The source labels every chip already, so the page asks for a second opinion.")
    return view.labels


def random_queue(candidates: Candidates, count: int, seed: int) -> np.ndarray:
    """The start of one fixed shuffle of the run, long enough to hold `count` chips that need labels.

    Chips that have labels stay in it. Skipping them would bias the audit against whatever was labelled first.
    """
    view = candidates.view
    view.refuse_unfinished()
    if failed := view.statuses().get("error"):
        log.warning("%d chips failed and cannot be drawn. If you mend them later, extend the audit.", failed)
    shuffled = np.random.default_rng(seed).permutation(view.manifest.chips)
    shuffled = shuffled[np.isin(shuffled, np.union1d(candidates.needing, candidates.labelled))]
    places_needing = np.flatnonzero(np.isin(shuffled, candidates.needing))[:count]
    return shuffled[: places_needing[-1] + 1]


def uncertain_queue(candidates: Candidates, count: int, seed: int) -> np.ndarray:
    rows = candidates.open_rows.filter(pc.field("answer").is_valid())
    if not len(rows):
        raise InputError("the run has no answers to be unsure of yet; start with --diverse, and teach a head")
    chips = most_doubtful_first(rows)
    _, first_places = np.unique(chips, return_index=True)
    return chips[np.sort(first_places)[:count]]


def most_doubtful_first(rows: pa.Table) -> np.ndarray:
    """The chip of each row. Answers that a policy did not accept come first, and then the least probable."""
    order = np.lexsort((rows["probability"].fill_null(0).to_numpy(), are_accepted(rows)))
    return rows["chip"].to_numpy()[order]


def diverse_queue(candidates: Candidates, count: int, seed: int) -> np.ndarray:
    """The most typical chip of each cluster of features, from the largest clusters that have no label yet."""
    return diverse_chips(candidates.view.parts.features, candidates.needing, candidates.labelled, count, seed)


QUEUES: dict[str, Callable[[Candidates, int, int], np.ndarray]] = {
    RANDOM_DRAW: random_queue,
    UNCERTAIN_DRAW: uncertain_queue,
    DIVERSE_DRAW: diverse_queue,
}
