"""`eojev.review`"""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.export.pages import write_page
from eojev.labelling.content import page_data
from eojev.labelling.queues import QUEUES, Candidates
from eojev.labels.columns import labels_in, merge_labels, with_only_labels
from eojev.labels.reading import LabelsLike, read_labels
from eojev.overlays.view import RunView
from eojev.results.opening import RunLike, open_run
from eojev.sources.inputs import SourceLike

log = logging.getLogger(__name__)

MOST_CHIPS = 2_000  # in one page


def review(
    run: RunLike,
    out: PathLike,
    *,
    random: int | None = None,
    uncertain: int | None = None,
    diverse: int | None = None,
    labels: LabelsLike | None = None,
    question: str | None = None,
    seed: int = 0,
    source: SourceLike | None = None,
) -> int:
    """Write a page for labelling chips from one of three queues, and return how many it holds.

    Args:
        run: Results, or a run's folder.
        out: The HTML file.
        random: This many chips as an audit, for `calibrate` and `estimate`.
        uncertain: This many of the answers that most need a person.
        diverse: This many chips of every kind, for `teach`.
        labels: Earlier labels, beside those in the run. Their chips are not asked again, and the page saves them along
            with the new ones.
        question: The id of the one to label. The default is all.
        seed: For the random and the diverse queue.
        source: Where the imagery is, if it has moved or was in memory.
    """
    counts = {"random": random, "uncertain": uncertain, "diverse": diverse}
    given = [(draw, count) for draw, count in counts.items() if count is not None]
    if len(given) != 1 or not 0 < given[0][1] <= MOST_CHIPS:
        raise InputError(f"give one of --random, --uncertain and --diverse, with 1 to {MOST_CHIPS:,} chips")
    draw, count = given[0]
    view = open_run(run)
    path = Path(out).expanduser()
    names = [view.question_named(question)] if question else list(view.questions)
    table = with_only_labels(view.table, _earlier_labels(view, labels))
    candidates = Candidates.of(view, table, names)
    if not len(candidates.needing):
        raise InputError("no chip is left to label: each has its labels, or has no data or an error")
    queue = QUEUES[draw](candidates, count, seed)
    data = page_data(candidates, table, queue, view.reopened(source))
    data |= {"draw": draw, "fileName": f"{path.stem}-labels.csv"}
    write_page("review.html", path, run=view.title, data=data)
    return int(np.isin(queue, candidates.needing).sum())


def _earlier_labels(view: RunView, given: LabelsLike | None) -> pa.Table:
    own = labels_in(view.table)
    unlabelled = view.table.filter(pc.field("label").is_null() & (pc.field("status") == "ok"))
    if not len(unlabelled):
        if len(view.labels) < len(own):
            log.warning("The source labels every chip already. The page asks for a second opinion, and changes none.")
        own = view.labels
    return merge_labels([own] if given is None else [own, read_labels(given, view)], view)
