"""`eojev.teach`"""

import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from d3_runtime import unknown_name
from eojev.binding import Binding
from eojev.errors import InputError
from eojev.groups import groups_of
from eojev.heads import fitting
from eojev.heads.head import Description, Head, Lesson
from eojev.heads.linear import LinearHead
from eojev.jobs.features import FeatureBlock, feature_sizes, gather_features
from eojev.labels import LabelsLike, relabelled
from eojev.options import option_names
from eojev.progress import progress
from eojev.questions import TaskQuestion, stages
from eojev.results import Results, RunLike, open_run
from eojev.table import of_question, option_numbers
from eojev.trust.sample import truth_of

log = logging.getLogger(__name__)

MOST_ROWS_COMPARED = 600  # More would slow the choice of features and hardly change it.
FEWEST_NUMBERS = 5
MODEL_FEATURES = ("early", "last", "fast", "hidden")


def teach(
    run: RunLike,
    labels: LabelsLike | None = None,
    *,
    features: Sequence[str] | None = None,
    per_class: int | None = None,
    use_audit: bool = False,
    seed: int = 0,
) -> Head:
    """Fit a head for each question that has labels, on the features that the run stored.

    `features` fixes what the heads read; by default cross-validation picks. `per_class` uses only that many random
    labels of each class. Labels of a random audit are kept for certifying, unless they are all there is or
    `use_audit` is set.
    """
    results = open_run(run)
    table, manifest = relabelled(results, labels), results.manifest
    rng = np.random.default_rng(seed)
    taught: dict[str, pa.Table] = {}
    for name in (name for stage in stages(results.questions) for name in stage):
        rows = _training_rows(of_question(table, name), name, results.questions[name], per_class, use_audit, rng)
        if len(rows):
            taught[name] = rows
    if not taught:
        has_audit = not use_audit and pc.any(pc.equal(table["draw"], "random")).as_py()
        remedy = ", or add --use-audit to learn from the random ones" if has_audit else ""
        raise InputError(f"no question has enough labels to teach; give --labels from `eojev review`{remedy}")
    files = results.folder.feature_files()
    sizes = feature_sizes(files)
    chips = np.unique(np.concatenate([rows["chip"].to_numpy() for rows in taught.values()]))
    stored = gather_features(files, sizes, chips)
    zero_shot = results.folder.assemble(manifest)
    lessons, heads = {}, {}
    with threadpool_limits(1):  # The matrices are small, and threads would only wait for each other.
        for name, rows in taught.items():
            at = np.searchsorted(chips, rows["chip"].to_numpy())
            lessons[name], heads[name], outputs = _teach_one(results, name, rows, stored, at, features, zero_shot)
            # Later questions learn from answers as fallible as those they will meet.
            answers = heads[name].outputs(np.hstack([stored[feature] for feature in lessons[name].features]))
            tested = ~np.isnan(outputs[:, 0])
            answers[at[tested]] = outputs[tested]
            stored[f"answers:{name}"] = heads[name].probabilities(answers, results.questions[name])
    used = {feature for lesson in lessons.values() for feature in lesson.features}
    bands = {feature: names for feature, names in manifest.band_names.items() if feature in used}
    return Head(Description(binding=Binding.of(manifest, lessons), band_names=bands, lessons=lessons), heads)


def _training_rows(
    rows: pa.Table, name: str, question: TaskQuestion, per_class: int | None, use_audit: bool, rng: np.random.Generator
) -> pa.Table:
    rows = rows.filter((pc.field("status") == "ok") & pc.field("options").is_null())
    rows = rows.filter(~np.isnan(truth_of(rows, question)))
    is_audit = pc.equal(rows["draw"], "random").fill_null(False).to_numpy()
    if is_audit.any() and not (use_audit or is_audit.all()):
        log.warning("%s: %d labels of a random audit are kept for certifying (see --use-audit).", name, is_audit.sum())
        rows = rows.filter(~is_audit)
    truth = truth_of(rows, question)
    if per_class and len(rows):
        classes = question.number.option_of(truth) if question.number else truth
        picked = [rng.permutation(np.flatnonzero(classes == each))[:per_class] for each in np.unique(classes)]
        rows = rows.take(np.sort(np.concatenate(picked)))
    if len(rows) and (len(set(truth)) < 2 or (question.number and len(rows) < FEWEST_NUMBERS)):
        need = f"{FEWEST_NUMBERS} labels that differ" if question.number else "labels of two classes"
        log.warning("%s is not taught: that takes at least %s.", name, need)
        return rows.slice(0, 0)
    return rows


def _teach_one(
    results: Results,
    name: str,
    rows: pa.Table,
    stored: FeatureBlock,
    at: np.ndarray,
    wanted: Sequence[str] | None,
    zero_shot: pa.Table,
) -> tuple[Lesson, LinearHead, np.ndarray]:
    question = results.questions[name]
    own = (f"hidden:{name}", *(f"answers:{earlier}" for earlier in question.after))
    readable = (feature for feature in stored if feature in own or not feature.startswith(("hidden:", "answers:")))
    # A feature that some labelled chip lacks altogether would not answer that kind of chip later either.
    usable = {feature: stored[feature][at] for feature in readable if not np.isnan(stored[feature][at]).all(1).any()}
    if not usable:
        raise InputError(f"the run stored no features that all labelled chips of {name!r} have")
    truth = truth_of(rows, question)
    groups = groups_of(rows, results.manifest, fitting.FOLDS)
    problem = fitting.Problem(usable, truth, groups, None if question.number else len(question.keys))
    compared = np.sort(np.random.default_rng(0).permutation(len(truth))[:MOST_ROWS_COMPARED])
    candidates = [_named(wanted, usable, stored)] if wanted else list(dict.fromkeys(_candidates(list(usable))))
    tried = dict.fromkeys([*candidates, *[("colour",)] * ("colour" in usable)])
    trials = {each: fitting.best_trial(problem.subset(compared), each) for each in progress(tried, name, delay=3)}
    best = min((trials[each] for each in candidates), key=lambda trial: trial.loss)
    outputs = np.full((len(truth), best.outputs.shape[1]), np.nan)
    outputs[compared] = best.outputs / best.temperature
    errors = truth - outputs[:, 0]
    residuals = np.sort(errors[~np.isnan(errors)]) if question.number else np.array([])
    if question.number and not len(residuals):
        raise InputError(f"the labelled chips of {name!r} are all the same picture, so its errors cannot be measured")
    head = LinearHead(*fitting.fit(problem, best), residuals, rows["digest"].to_numpy(), truth)
    missing = [] if question.number else [text for at, text in enumerate(option_names(question)) if at not in truth]
    if missing:
        log.warning("%s: no labels for %s. The head will never give that answer.", name, ", ".join(missing))
    tested = ~np.isnan(errors)
    if not question.number and tested.any() and (untested := sorted(set(truth[compared]) - set(truth[tested]))):
        names = ", ".join(option_names(question)[int(at)] for at in untested)
        log.warning("%s: the scores leave out %s, whose labels are too few or all in one place.", name, names)
    scored = rows.filter(tested) if tested.any() else rows
    lesson = Lesson(
        scored_labels=len(scored),
        features={feature: usable[feature].shape[1] for feature in best.features},
        regularisation=best.penalty,
        labels=len(truth),
        unlabelled_options=missing,
        metric="r2" if question.number else "accuracy",
        scores={
            "head": best.score,
            "zero_shot": _zero_shot_score(of_question(zero_shot, name, answered=True), scored, question),
            "colour": trials["colour",].score if ("colour",) in trials else None,
        },
    )
    return lesson, head, outputs


def _candidates(available: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """The first is used where the labels are too few to compare any."""
    vision, hidden, bands, earlier = (
        tuple(name for name in available if name.partition(":")[0] in kinds)
        for kinds in (("early", "last", "fast"), ("hidden",), ("bands",), ("answers",))
    )
    measured = bands or (("colour",) if "colour" in available else ())
    alone = [(name,) for name in (*vision, *hidden)]
    for features in (vision or measured, *alone, vision + hidden, measured, vision + hidden + measured):
        yield from [features] if features else []
    yield from [measured + earlier, vision + hidden + measured + earlier] if earlier else []


def _named(wanted: Sequence[str], usable: Mapping[str, np.ndarray], stored: FeatureBlock) -> tuple[str, ...]:
    """A name may stand for a kind: `bands` for those of every source, `model` for all that the model gives."""

    def meant(word: str, name: str) -> bool:
        kind = name.partition(":")[0]
        return word in (name, kind) or (word == "model" and kind in MODEL_FEATURES)

    for word in wanted:
        if not any(meant(word, name) for name in stored):
            raise InputError(f"in this run: {unknown_name('feature', word, list(stored))}")
    if not (chosen := tuple(name for name in usable if any(meant(word, name) for word in wanted))):
        raise InputError(f"a question can read none of {', '.join(wanted)}; it has {', '.join(usable)}")
    return chosen


def _zero_shot_score(answered: pa.Table, labelled: pa.Table, question: TaskQuestion) -> float | None:
    found = pc.index_in(labelled["chip"], answered["chip"].combine_chunks())
    if found.null_count:
        return None
    rows, truth = answered.take(found), truth_of(labelled, question)
    if question.number:
        return r2_score(truth, rows["value"].to_numpy())
    return float(np.mean(option_numbers(rows["answer"], question) == truth))
