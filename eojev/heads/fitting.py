"""Chooses a head's features and regularisation by cross-validation, and fits it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from eojev.trust.temperature import fit_temperature

FOLDS = 5
# Ridge penalties, for features scaled so that each named feature has a total variance of 1.
CLASS_PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
NUMBER_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
UNTESTED_PENALTY = 1e-1
NEVER = -1e4  # the logit of an option with no labels


@dataclass(frozen=True)
class Problem:
    features: Mapping[str, np.ndarray]
    targets: np.ndarray
    groups: np.ndarray
    options: int | None  # None for a number

    def subset(self, rows: np.ndarray) -> "Problem":
        features = {name: matrix[rows] for name, matrix in self.features.items()}
        return Problem(features, self.targets[rows], self.groups[rows], self.options)


@dataclass(frozen=True)
class Trial:
    features: Sequence[str]
    penalty: float
    outputs: np.ndarray  # for each row, from a fit that had not seen its group; NaN where there was none
    temperature: float = 1.0
    loss: float = np.inf
    score: float | None = None  # accuracy or R2


def best_trial(problem: Problem, features: Sequence[str]) -> Trial:
    """Compared by log loss, which with few labels is far steadier than accuracy."""
    scaled = _standardise(problem, features)[0]
    # Ridge penalties ignore rotations, and the rows span no more dimensions than there are rows.
    x = np.asarray(np.linalg.qr(scaled.T, mode="r")).T if scaled.shape[1] > len(scaled) else scaled
    folds = _folds(problem)
    trials = [Trial(features, UNTESTED_PENALTY, np.full((len(x), problem.options or 1), np.nan))]
    for penalty in CLASS_PENALTIES if problem.options else NUMBER_PENALTIES:
        outputs = trials[0].outputs.copy()
        for train, test in folds:
            weight, bias = _solve(x[train], problem.targets[train], problem.options, penalty)
            outputs[test] = x[test] @ weight + bias
        if (tested := ~np.isnan(outputs[:, 0])).sum() > 1:
            trials.append(Trial(features, penalty, outputs, *_judge(outputs[tested], problem.subset(tested))))
    return min(trials, key=lambda trial: trial.loss)


def fit(problem: Problem, trial: Trial) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, weight and bias from all rows, with the scaling and the temperature folded in."""
    x, mean, scale = _standardise(problem, trial.features)
    weight, bias = _solve(x, problem.targets, problem.options, trial.penalty)
    bias = np.where((bias == NEVER) & bool(problem.options), -np.inf, bias)
    return mean, weight / scale[:, None] / trial.temperature, bias / trial.temperature


def _standardise(problem: Problem, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each named feature weighs the same, or 2,000 numbers from the model would drown 20 band statistics."""
    x = np.ma.masked_invalid(np.hstack([problem.features[name] for name in names]).astype(float))
    mean, deviation = x.mean(0).filled(0), x.std(0).filled(0)
    sizes = [problem.features[name].shape[1] for name in names]
    # Probabilities share a scale already, and an option that is never likely must not be blown up.
    is_answer = np.repeat([name.startswith("answers:") for name in names], sizes)
    varies = deviation > 1e-6 * np.abs(mean)
    scale = np.where(is_answer, 1, np.where(varies, deviation * np.sqrt(np.repeat(sizes, sizes)), np.inf))
    return (x - mean).filled(0) / scale, mean, scale


def _solve(x: np.ndarray, targets: np.ndarray, options: int | None, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    if options is None:
        ridge = Ridge(penalty).fit(x, targets)
        return ridge.coef_[:, None], np.array([ridge.intercept_])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about convergence, or many small classes
        model = LogisticRegression(C=1 / penalty, max_iter=300).fit(x, targets)
    weight, bias = np.zeros((x.shape[1], options)), np.full(options, NEVER)
    seen = model.classes_.astype(int)
    bias[seen] = 0
    scored = seen[-len(model.coef_) :]  # Of two classes, only the second has a logit.
    weight[:, scored], bias[scored] = model.coef_.T, model.intercept_
    return weight, bias


def _folds(problem: Problem) -> list[tuple[np.ndarray, np.ndarray]]:
    """A row is tested only where the rest has labels of its class, and of another."""
    targets, count = problem.targets, min(FOLDS, len(np.unique(problem.groups)))
    if problem.options:
        count = min(count, int(np.unique(targets, return_counts=True)[1].max()))
    if count < 2:
        return []
    splitter = (StratifiedGroupKFold if problem.options else GroupKFold)(count, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about classes smaller than `count`
        folds = list(splitter.split(targets, targets, problem.groups))
    if not problem.options:
        return folds
    return [
        (train, test[np.isin(targets[test], targets[train])]) for train, test in folds if len(set(targets[train])) > 1
    ]


def _judge(outputs: np.ndarray, problem: Problem) -> tuple[float, float, float]:
    """The temperature, the loss and the score."""
    if not problem.options:
        return 1.0, float(np.mean((outputs[:, 0] - problem.targets) ** 2)), r2_score(problem.targets, outputs[:, 0])
    truth = problem.targets.astype(int)
    temperature = fit_temperature(outputs, truth)
    loss = -log_softmax(outputs / temperature, axis=1)[np.arange(len(truth)), truth].mean()
    return temperature, float(loss), float(np.mean(outputs.argmax(1) == truth))
