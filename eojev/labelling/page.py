"""The page in one file, which anyone can label chips in."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.export.pages import write_page
from eojev.labelling.content import page_data
from eojev.labelling.queues import QUEUES, Candidates
from eojev.labels.columns import with_only_labels
from eojev.overlays.view import RunView
from eojev.store.reopening import Reopened

MOST_CHIPS = 2_000


def write_review_page(
    view: RunView,
    imagery: Reopened,
    path: Path,
    draw: str,
    count: int,
    earlier: pa.Table,
    questions: Sequence[str],
    seed: int,
) -> int:
    """Of `count` chips from the queue `draw`, beyond those that have `earlier` labels. Returns how many it holds."""
    table = with_only_labels(view.table, earlier)
    candidates = Candidates.of(view, table, questions)
    if not len(candidates.needing):
        raise InputError("no chip is left to label: each has its labels, or has no data or an error")
    queue = QUEUES[draw](candidates, count, seed)
    data = page_data(candidates, table, queue, draw, imagery)
    # A page that is written again, perhaps with more chips, goes on with the work that the browser kept for it.
    page_key = short_digest(os.fsencode(path.resolve()) + f" {draw} {seed}".encode())
    data |= {"pageKey": page_key, "fileName": f"{path.stem}-labels.csv"}
    write_page("review.html", path, run=view.title, data=data)
    return int(np.isin(queue, candidates.needing).sum())
