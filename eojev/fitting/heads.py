"""From a run and labels to a head. It writes nothing."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from eojev.core.errors import InputError
from eojev.core.features import FeatureSpec
from eojev.fitting.candidates import check_words, named_set, readable_by, usual_sets
from eojev.fitting.choosing import Choice, LabelledQuestion, choose, choose_again
from eojev.fitting.expected_score import expected_accuracy
from eojev.fitting.inputs import HeadInputs
from eojev.fitting.pool import Pool
from eojev.fitting.reporting import report_on
from eojev.labels.columns import truth_of, with_only_labels
from eojev.overlays.description import FitReport, HeadDescription
from eojev.overlays.head import Head
from eojev.overlays.linear_head import NO_DIGESTS, LinearHead
from eojev.overlays.view import RunView
from eojev.stats.linear import NEVER, fit_linear
from eojev.store.table import of_question
from eojev.tasks.questions import TaskQuestion, in_order

log = logging.getLogger(__name__)

FEWEST_NUMBERS = 5


def fit(
    run: RunView | Pool,
    labels: pa.Table,
    *,
    features: Sequence[str] | None = None,
    like: Head | None = None,
    takes_one_class: bool = False,
) -> Head:
    """A head for each question that has enough `labels`, a table of chip, question, label and draw.

    `features` fixes what the heads read. `like` is an earlier head on this run, whose features, penalties and
    temperatures are kept. That skips nearly all of the work. With `takes_one_class`, labels that are all alike give a
    head that always says the same.
    """
    pool = run if isinstance(run, Pool) else Pool([run])
    taught = []
    for labelled in _labelled_questions(pool, labels):
        if lack := _lack(labelled, takes_one_class):
            log.warning("%s is not taught: that takes at least %s.", labelled.name, lack)
        else:
            taught.append(labelled)
    if not taught:
        raise InputError("no question has enough labels to teach; give --labels from `eojev review`")
    inputs = HeadInputs.of(pool.features, np.unique(np.concatenate([each.chips for each in taught])))
    if features:
        check_words(features, [*inputs.sizes, *(FeatureSpec.of_answers(each.name) for each in taught)])
    read_later = {earlier for each in taught for earlier in each.question.after}
    heads, reports, held_out_of = {}, {}, {}
    specs: list[FeatureSpec] = []
    with threadpool_limits(1):  # The matrices are small, and threads would only wait for each other.
        for labelled in taught:
            name = labelled.name
            earlier = like.description.lessons.get(name) if like else None
            choice = _choose(labelled, inputs, features, earlier, is_read_later=name in read_later)
            held_out = _held_out_outputs(labelled, choice)
            held_out_of[name] = held_out
            heads[name] = _fit_one(labelled, inputs, choice, held_out)
            reports[name] = report_on(labelled, inputs, choice, held_out)
            specs += choice.features
            if name in read_later:
                inputs = _with_answers_of(heads[name], labelled, inputs, choice, held_out)
    binding = pool.binding(reports)
    head = Head(HeadDescription(binding=binding, features=list(dict.fromkeys(specs)), lessons=reports), heads)
    for labelled in taught:
        if expected := expected_accuracy(head, labelled, inputs, held_out_of[labelled.name]):
            reports[labelled.name] = reports[labelled.name].with_expected_score(expected)
    return Head(head.description.model_copy(update={"lessons": reports}), heads)


def teachable(rows: pa.Table, question: TaskQuestion) -> pa.Table:
    """Of one question's rows, the usable ones that have a label and the run's own wording."""
    rows = rows.filter((pc.field("status") == "ok") & pc.field("options").is_null() & pc.field("label").is_valid())
    return rows.filter(~np.isnan(truth_of(rows, question)))


def questions_to_teach(run: RunView, labels: pa.Table) -> list[str]:
    """Those that `fit` has enough labels for."""
    return [each.name for each in _labelled_questions(Pool([run]), labels) if not _lack(each, takes_one_class=False)]


def _labelled_questions(pool: Pool, labels: pa.Table) -> list[LabelledQuestion]:
    """Each after the questions whose answers it may read."""
    table = pool.table.filter(pc.field("chip").isin(pc.unique(labels["chip"])))
    table = with_only_labels(table, labels)
    found = []
    for name in in_order(pool.questions):
        rows = teachable(of_question(table, name), pool.questions[name])
        if len(rows):
            found.append(LabelledQuestion(name, rows, pool))
    return found


def _lack(labelled: LabelledQuestion, takes_one_class: bool) -> str | None:
    """What it would take to teach a question, if its labels are too few."""
    labels_differ = len(np.unique(labelled.truth)) > 1
    if labelled.question.number and not (labels_differ and len(labelled.rows) >= FEWEST_NUMBERS):
        return f"{FEWEST_NUMBERS} labels that differ"
    return None if labels_differ or takes_one_class else "labels of two classes"


def _choose(
    labelled: LabelledQuestion,
    inputs: HeadInputs,
    words: Sequence[str] | None,
    earlier: FitReport | None,
    *,
    is_read_later: bool,
) -> Choice:
    # A feature that some labelled chip lacks altogether would not answer that kind of chip later either.
    usable = inputs.held_by_all(readable_by(labelled.name, labelled.question, inputs.sizes), labelled.chips)
    if not usable:
        raise InputError(f"the run stored no features that all labelled chips of {labelled.name!r} have")
    by_name = {spec.name: spec for spec in usable}
    if earlier and earlier.features.keys() <= by_name.keys():
        same_features = tuple(by_name[name] for name in earlier.features)
        needs_held_out = is_read_later or labelled.question.number is not None
        return choose_again(labelled, inputs, same_features, earlier, needs_held_out=needs_held_out)
    return choose(labelled, inputs, [named_set(words, usable)] if words else usual_sets(usable), usable)


def _held_out_outputs(labelled: LabelledQuestion, choice: Choice) -> np.ndarray:
    """For each labelled row, from a fit that had not seen it. NaN where there was none."""
    outputs = np.full((len(labelled.rows), labelled.options or 1), np.nan)
    outputs[labelled.compared] = choice.trial.outputs / choice.trial.temperature
    return outputs


def _fit_one(labelled: LabelledQuestion, inputs: HeadInputs, choice: Choice, held_out: np.ndarray) -> LinearHead:
    residuals = np.array([])
    if labelled.question.number:
        errors = labelled.truth - held_out[:, 0]
        residuals = np.sort(errors[~np.isnan(errors)])
        if not len(residuals):
            raise InputError(
                f"the labelled chips of {labelled.name!r} are all the same picture, so its errors cannot be measured"
            )
    scaling = inputs.scaling(choice.features, labelled.chips)
    blocks = inputs.blocks(choice.features, labelled.chips)
    weight, bias = fit_linear(blocks, scaling, labelled.truth, labelled.options, choice.trial.penalty)
    if labelled.options:
        bias = np.where(bias == NEVER, -np.inf, bias)
    # The scaling and the temperature are folded in.
    weight = weight / scaling.scale[:, None] / choice.trial.temperature
    bias = bias / choice.trial.temperature
    digests = labelled.rows["digest"].to_numpy()
    windows = labelled.pool.windows_of(labelled.rows)
    windows = windows[~np.isnan(windows[:, 0])]
    missed = NO_DIGESTS
    if labelled.options:
        is_tested = ~np.isnan(held_out[:, 0])
        missed = digests[is_tested & (held_out.argmax(1) != labelled.truth)]
    return LinearHead(scaling.mean, weight, bias, residuals, digests, labelled.truth, windows, missed)


def _with_answers_of(
    head: LinearHead, labelled: LabelledQuestion, inputs: HeadInputs, choice: Choice, held_out: np.ndarray
) -> HeadInputs:
    """`inputs` with this head's answers, for later questions to read.

    They are held-out ones where there are any, and so as fallible as those that the later heads will meet.
    """
    outputs = inputs.outputs(head, choice.features)
    is_tested = ~np.isnan(held_out[:, 0])
    outputs[np.searchsorted(inputs.chips, labelled.chips[is_tested])] = held_out[is_tested]
    return inputs.with_own_answers(labelled.name, head.probabilities(outputs, labelled.question))
