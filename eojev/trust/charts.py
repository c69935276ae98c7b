"""The figures of an evaluation report."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from eojev.export.figures import Figure, new_figure, plain
from eojev.stats.metrics import reliability
from eojev.tasks.options import option_names
from eojev.trust.answers import Answers

BLUE = "#1f77b4"
MOST_CLASSES_SHOWN = 40
MOST_POINTS = 2_000


def charts_of(answers: Answers) -> dict[str, Figure]:
    """By a description, for those who cannot see them."""
    if answers.question.number:
        return {"Answers against labels": _scatter(answers, answers.question.number.unit)}
    sureness, right = answers.column("probability"), answers.is_right()
    charts = {"Reliability diagram": _reliability(sureness, right), "Risk against coverage": _risk(sureness, right)}
    if answers.shares_options:
        charts["Confusion matrix"] = _confusion(answers)
    return charts


def _shares_panel(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = new_figure(4.3, 3.8)
    axes = figure.subplots()
    axes.set(title=title, xlabel=x, ylabel=y, xlim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    return figure, axes


def _reliability(sureness: np.ndarray, right: np.ndarray) -> Figure:
    figure, axes = _shares_panel("Reliability", "probability of the answer (dot area: chips)", "answers that are right")
    counts, probability, accuracy = reliability(sureness, right)
    axes.plot([0, 1], [0, 1], "--", color="0.6", linewidth=1)
    axes.plot(probability, accuracy, color=BLUE, linewidth=1)
    axes.scatter(probability, accuracy, 10 + 250 * counts / counts.max(), color=BLUE, clip_on=False)
    axes.set_ylim(0, 1.02)
    return figure


def _risk(sureness: np.ndarray, right: np.ndarray) -> Figure:
    figure, axes = _shares_panel(
        "Risk and coverage", "answers accepted, surest first", "accepted answers that are wrong"
    )
    order = np.argsort(-sureness)
    ends = np.flatnonzero(np.diff(sureness[order], append=-1))  # Tied scores move together.
    ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), MOST_POINTS)).astype(int)]
    errors = np.cumsum(~right[order])[ends] / (ends + 1)
    axes.plot((ends + 1) / len(right), errors, color=BLUE, marker="o" if len(ends) < 20 else None)
    axes.set_ylim(0, max(0.05, 1.1 * errors.max()))
    return figure


def _confusion(answers: Answers) -> Figure:
    names = option_names(answers.question)
    matrix = np.zeros((len(names), len(names)), int)
    np.add.at(matrix, (answers.true_options(), answers.probabilities().argmax(1)), 1)
    uses = matrix.sum(0) + matrix.sum(1)
    used = np.count_nonzero(uses)
    shown = np.sort(np.argsort(-uses, kind="stable")[: min(MOST_CLASSES_SHOWN, used)])
    matrix = matrix[np.ix_(shown, shown)]
    labels = [plain(names[at], 34, 1) for at in shown]
    side = 2.6 + 0.33 * len(shown)
    figure = new_figure(side, side)
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    size = 8 if matrix.max() < 1000 else 5
    for row, col in zip(*np.nonzero(matrix), strict=True):
        colour = "white" if shares[row, col] > 0.55 else "black"
        axes.text(col, row, matrix[row, col], ha="center", va="center", color=colour, fontsize=size)
    axes.set_xticks(range(len(shown)), labels, rotation=45, ha="right", rotation_mode="anchor", fontsize=8)
    axes.set_yticks(range(len(shown)), labels, fontsize=8)
    title = f"Confusion, in chips ({len(shown)} commonest classes)" if len(shown) < used else "Confusion, in chips"
    axes.set(title=title, xlabel="answer", ylabel="label")
    return figure


def _scatter(answers: Answers, unit: str) -> Figure:
    picked = np.random.default_rng(0).permutation(len(answers.rows))[:MOST_POINTS]
    truth = answers.truth()[picked]
    figure = new_figure(5.2, 4.8)
    axes = figure.subplots()
    axes.vlines(truth, answers.column("low")[picked], answers.column("high")[picked], BLUE, alpha=0.15, linewidth=1)
    axes.scatter(truth, answers.column("value")[picked], 12, color=BLUE)
    axes.axline((truth.min(), truth.min()), slope=1, linestyle="--", color="0.5", linewidth=1)
    in_unit = plain(f" ({unit})") if unit else ""
    title = f"Answers and their intervals ({answers.listed('calibration')})"
    axes.set(title=plain(title, 45, 3), xlabel=f"label{in_unit}", ylabel=f"expected value{in_unit}")
    return figure
