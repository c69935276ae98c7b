"""Tries penalties on rows that a fit has not seen."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from eojev.core.giving_way import give_way
from eojev.stats.linear import solve
from eojev.stats.temperature import fit_temperature

FOLDS = 5
# Ridge penalties, for features that are each scaled to a total variance of 1.
CLASS_PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
NUMBER_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
UNTESTED_PENALTY = 1e-1

Fold = tuple[np.ndarray, np.ndarray]  # the rows to train on, and those to test on


@dataclass(frozen=True)
class Trial:
    penalty: float
    outputs: np.ndarray  # for each row, from a fit that had not seen its group; NaN where there was none
    temperature: float = 1.0
    loss: float = np.inf
    score: float | None = None  # accuracy or R2


def best_trial(
    x: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    options: int | None,
    penalty: float | None = None,
    overlaps: np.ndarray | None = None,
) -> Trial:
    """Of all usual penalties, or of just `penalty`. `x` is scaled, and `options` is None for a number.

    `overlaps` is [rows, rows]: which share ground, and so may not train for each other.
    Trials are compared by log loss, which with few labels is far steadier than accuracy.
    """
    usual: Sequence[float] = CLASS_PENALTIES if options else NUMBER_PENALTIES
    if x.shape[1] > len(x):
        # Ridge penalties ignore rotations, and the rows span no more dimensions than there are rows.
        x = np.asarray(np.linalg.qr(x.T, mode="r")).T
    folds = _folds_of_classes(targets, groups) if options else _folds_of_numbers(groups)
    if overlaps is not None:
        folds = [(train[~overlaps[np.ix_(test, train)].any(0)], test) for train, test in folds]
    folds = _testable(folds, targets) if options else [(train, test) for train, test in folds if len(train)]
    untested = np.full((len(x), options or 1), np.nan)
    trials = [Trial(penalty or UNTESTED_PENALTY, untested)]
    for tried in [penalty] if penalty else usual:
        outputs = untested.copy()
        for train, test in folds:
            give_way()
            weight, bias = solve(x[train], targets[train], options, tried)
            outputs[test] = x[test] @ weight + bias
        if np.count_nonzero(~np.isnan(outputs[:, 0])) > 1:
            trials.append(_judged(tried, outputs, targets, options))
    return min(trials, key=lambda trial: trial.loss)


def _folds_of_numbers(groups: np.ndarray) -> list[Fold]:
    count = min(FOLDS, len(np.unique(groups)))
    if count < 2:
        return []
    return list(GroupKFold(count, shuffle=True, random_state=0).split(groups, groups=groups))


def _folds_of_classes(targets: np.ndarray, groups: np.ndarray) -> list[Fold]:
    _, class_sizes = np.unique(targets, return_counts=True)
    count = min(FOLDS, len(np.unique(groups)), int(class_sizes.max()))
    if count < 2:
        return []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about classes smaller than `count`
        return list(StratifiedGroupKFold(count, shuffle=True, random_state=0).split(targets, targets, groups))


def _testable(splits: list[Fold], targets: np.ndarray) -> list[Fold]:
    """A row is tested only where the rest has labels of its class, and of another."""
    folds = []
    for train, test in splits:
        taught = np.unique(targets[train])
        if len(taught) > 1:
            folds.append((train, test[np.isin(targets[test], taught)]))
    return folds


def _judged(penalty: float, outputs: np.ndarray, targets: np.ndarray, options: int | None) -> Trial:
    is_tested = ~np.isnan(outputs[:, 0])
    tested, truth = outputs[is_tested], targets[is_tested]
    if options is None:
        squared_error = float(np.mean((tested[:, 0] - truth) ** 2))
        return Trial(penalty, outputs, loss=squared_error, score=r2_score(truth, tested[:, 0]))
    truth = truth.astype(int)
    temperature = fit_temperature(tested, truth)
    log_loss = -log_softmax(tested / temperature, axis=1)[np.arange(len(truth)), truth].mean()
    return Trial(penalty, outputs, temperature, float(log_loss), float(np.mean(tested.argmax(1) == truth)))
