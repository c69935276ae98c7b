"""`eojev.review`"""

import logging
import sys
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.labelling.page import MOST_CHIPS, write_review_page
from eojev.labelling.queues import labels_of_the_run
from eojev.labels.columns import LABELS, PICKED_DRAW, is_drawn_at_random, labels_in, merge_labels
from eojev.labels.reading import LabelsLike, read_labels
from eojev.results.handle import Results
from eojev.results.opening import RunLike, folder_of, open_run
from eojev.sources.inputs import SourceLike
from eojev.store.reopening import Reopened
from eojev.store.table import with_values

if TYPE_CHECKING:
    from eojev.workbench.server import Workbench

log = logging.getLogger(__name__)


@overload
def review(
    run: RunLike,
    *,
    labels: LabelsLike | None = None,
    question: str | None = None,
    seed: int = 0,
    source: SourceLike | None = None,
    port: int | None = None,
    browser: bool | None = None,
) -> "Workbench": ...


@overload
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
) -> int: ...


def review(
    run: RunLike,
    out: PathLike | None = None,
    *,
    random: int | None = None,
    uncertain: int | None = None,
    diverse: int | None = None,
    labels: LabelsLike | None = None,
    question: str | None = None,
    seed: int = 0,
    source: SourceLike | None = None,
    port: int | None = None,
    browser: bool | None = None,
) -> "Workbench | int":
    """Start the workbench, where a run is taught, certified and finished, and return it.

    With `out` and one of three queues, write a page to send to someone else, and return how many chips it holds.

    Args:
        run: Results, or a run's folder.
        out: The page's HTML file.
        random: This many chips as an audit, for `calibrate` and `estimate`.
        uncertain: This many of the answers that most need a person.
        diverse: This many chips of every kind, for `teach`.
        labels: Earlier labels, beside those in the run. Their chips are not asked again, and they are saved along
            with the new ones.
        question: The id of the one to label. The default is all.
        seed: For the random and the diverse chips.
        source: Where the imagery is, if it has moved or was in memory.
        port: Of the workbench, on 127.0.0.1. The default is a free one.
        browser: Whether to open the workbench in a browser. The default is to do so outside a notebook.
    """
    counts = {"random": random, "uncertain": uncertain, "diverse": diverse}
    queues = {draw: count for draw, count in counts.items() if count is not None}
    _check_the_page(out, queues, port)
    results, imagery = _opened(run, source)
    questions = [results.question_named(question)] if question else list(results.questions)
    given = LABELS.empty_table() if labels is None else read_labels(labels, results)
    own = labels_of_the_run(results)
    if out is not None:
        earlier = merge_labels([own, given], results)
        ((draw, count),) = queues.items()
        return write_review_page(results, imagery, Path(out).expanduser(), draw, count, earlier, questions, seed)

    from eojev.workbench.server import Workbench  # The server's packages are slow to import.

    if results.scratch:
        raise InputError(
            "the workbench keeps its labels in the run's folder, and these results have none; "
            'give them one first, as in eojev.review(results.save("map"))'
        )
    own = _without_unsound_audits(own, results.labels)
    given = _without_unsound_audits(given, given)
    workbench = Workbench(results, imagery, questions, own, given, seed, port)
    if browser or (browser is None and "ipykernel" not in sys.modules):
        webbrowser.open(workbench.url)
    return workbench


def _opened(run: RunLike, source: SourceLike | None) -> tuple[Results, Reopened]:
    """The results know where their imagery is now."""
    if isinstance(run, Results):
        results, imagery = run, run.reopened(source)
    else:
        folder = folder_of(run)
        manifest = folder.read_manifest()
        with ThreadPoolExecutor(1) as beside:  # For a large run, each of the two takes half a second.
            opening = beside.submit(open_run, run)
            imagery = Reopened.of(manifest, folder, source)
        results = opening.result()
    return replace(results, inputs=imagery.source.spec.inputs), imagery


def _without_unsound_audits(labels: pa.Table, with_blanks: pa.Table) -> pa.Table:
    """People leave the hard chips blank, so the rest of such an audit can only teach."""
    unsound = pc.unique(with_blanks.filter(pc.field("label").is_null())["question"])
    for name in unsound.to_pylist():
        log.warning("%s: an audit with blanks cannot certify, so its labels teach here.", name)
    labels = labels_in(labels)
    is_unsound = is_drawn_at_random(labels) & pc.is_in(labels["question"], unsound).to_numpy()
    return with_values(labels, np.flatnonzero(is_unsound), {"draw": PICKED_DRAW})


def _check_the_page(out: PathLike | None, queues: dict[str, int], port: int | None) -> None:
    if out is None:
        if queues:
            raise InputError(
                "a queue goes into a page, so name its file too, as in review(run, 'audit.html', random=300)"
            )
    elif len(queues) != 1 or not 0 < max(queues.values()) <= MOST_CHIPS:
        raise InputError(f"give one of --random, --uncertain and --diverse, with 1 to {MOST_CHIPS:,} chips")
    elif port is not None:
        raise InputError("--port is for the workbench, which takes no queue and no -o")
