"""`eojev.estimate`"""

import logging
from typing import Any

import numpy as np

from eojev.core.errors import InputError
from eojev.labels.columns import is_drawn_at_random
from eojev.labels.reading import LabelsLike, relabelled
from eojev.overlays.view import RunView
from eojev.results.opening import RunLike, open_run
from eojev.trust.answers import Answers
from eojev.trust.audit import random_sample
from eojev.trust.totals import FEWEST_NUMBERS, Layout, totals_of

log = logging.getLogger(__name__)


def estimate(
    run: RunLike, labels: LabelsLike | None = None, *, confidence: float = 0.95, assume_random: bool = False
) -> dict[str, dict[str, Any]]:
    """Estimate, for each audited question, the chips and area of each class, or a number's mean and total.

    Each figure is `{"mapped", "estimate", "low", "high"}`: what the answers say, and what the audit makes of that.
    In a run through time, a question has all of them for each of its `"dates"`.

    Args:
        run: Results, or a run's folder.
        labels: A random audit: a file, `"QUESTION=FILE"`, a data frame, a dict by id, or a list of those. The default
            is the run's own labels.
        confidence: That of the intervals.
        assume_random: Take labels that do not say how they were drawn for a random sample.
    """
    if not 0 < confidence < 1:
        raise InputError("the confidence is a share between 0 and 1, such as 0.95")
    view = open_run(run)
    view.refuse_unfinished()
    view.refuse_a_lost_head()
    table = relabelled(view, labels, assume_random)
    layout = Layout.of(view.manifest)
    estimates = {}
    for name in view.questions:
        answers = Answers.to_count(view, table, name)
        if not answers.is_labelled.any():
            continue
        if answers.has_own_wording.any():
            log.warning("%s has no totals, since its rows word it in their own ways.", name)
            continue
        totals = _totals_by_date if view.manifest.dates else totals_of
        estimates[name] = totals(view, answers, layout, confidence, assume_random)
    if not estimates:
        raise InputError("no chip that can be counted has a label; draw some with `eojev review --random N`")
    if skipped := [f"{count:,} {status}" for status, count in view.statuses().items() if status != "ok"]:
        log.warning("The totals leave out %s chips.", " and ".join(skipped))
    return estimates


def _totals_by_date(
    view: RunView, answers: Answers, layout: Layout, confidence: float, assume_random: bool
) -> dict[str, Any]:
    """The part of a random sample that falls on one date is a random sample of that date."""
    fewest = FEWEST_NUMBERS if answers.question.number else 1
    by_date, too_few = {}, []
    for date in view.manifest.dates:
        own = answers.on(date)
        audited = own.is_labelled & ~np.isnan(own.truth()) if answers.question.number else own.is_labelled
        could_be_drawn = ~own.is_biased if assume_random or audited.all() else is_drawn_at_random(own.rows)
        if np.count_nonzero(audited & could_be_drawn) >= min(fewest, max(1, len(own.rows))):
            by_date[date] = totals_of(view, own, layout, confidence, assume_random)
        else:
            too_few.append(date)
    if not by_date:
        random_sample(answers, assume_random)  # raises if that is because of how the labels were drawn
        raise InputError(f"a total of {answers.name!r} takes at least {fewest} random labels of one date")
    if too_few:
        log.warning("%s has no totals for %s, which have too few random labels.", answers.name, ", ".join(too_few))
    sums = {key: sum(totals[key] for totals in by_date.values()) for key in ("labels", "chips")}
    return sums | {"dates": by_date}
