"""One colour for each option, the same in every raster and picture."""

import re

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb

from eojev.tasks.quantity import Quantity
from eojev.tasks.questions import TaskQuestion

# Map readers expect these. Each is used once, for the first option that it fits.
CUSTOMARY = (
    (r"no change|unchanged", "#d9d9d9"),
    (r"\b(sea|lake|water|ocean)\b", "#1f5fbf"),
    (r"river|flood", "#4fc3f7"),
    (r"forest|\btrees?\b|wood", "#1b6e2b"),
    (r"shrub|scrub|savann|scattered", "#c2cc4e"),
    (r"grass|pasture|meadow", "#a5d96a"),
    (r"crop|farm|agricultur", "#f2d24b"),
    (r"residential|built|urban|building", "#d7301f"),
    (r"industr", "#8e44ad"),
    (r"road|highway|freeway", "#f06ec0"),
    (r"cloud|snow", "#b9b4f0"),
    (r"bare|\bland\b|soil", "#b5803f"),
)
NUMBER_COLOURS = "viridis"
NOUL = ("#c7c7c7", "#e6550d")


def option_colours(question: TaskQuestion) -> np.ndarray:
    """[options, 3] uint8."""
    count = len(question.keys)
    if question.type == "noul":
        colours = np.array([to_rgb(colour) for colour in NOUL])
    elif question.number:
        colours = colormaps[NUMBER_COLOURS](np.linspace(0, 1, count))[:, :3]
    elif question.type == "score":
        colours = colormaps["YlOrRd"](np.linspace(0.05, 0.95, count))[:, :3]
    else:
        colours = _class_colours(question.keys)
    return np.rint(255 * colours).astype(np.uint8)


def number_limits(values: np.ndarray, quantity: Quantity) -> tuple[float, float]:
    """The values at the two ends of a colour ramp."""
    low, high = np.percentile(values, (0, 99.5)) if len(values) else (0, 1)
    low = min(low, quantity.edges[0])  # Answers that hardly differ should not look far apart.
    return float(low), float(max(high, low + 1e-6 * (abs(low) or 1)))


def _class_colours(keys: tuple[str, ...]) -> np.ndarray:
    chosen: dict[int, np.ndarray] = {}
    for pattern, colour in CUSTOMARY:
        fitting = [at for at, key in enumerate(keys) if at not in chosen and re.search(pattern, key.lower())]
        if fitting:
            chosen[fitting[0]] = np.array(to_rgb(colour))
    # Each other option takes the colour that is farthest from all those in use.
    lattice = np.indices((7, 7, 7)).reshape(3, -1).T / 6
    candidates = 0.1 + 0.8 * lattice
    distance = np.full(len(candidates), np.inf)
    for used in (np.zeros(3), np.ones(3), *chosen.values()):
        distance = np.minimum(distance, np.linalg.norm(candidates - used, axis=1))
    for at in range(len(keys)):
        if at not in chosen:
            chosen[at] = candidates[distance.argmax()]
            distance = np.minimum(distance, np.linalg.norm(candidates - chosen[at], axis=1))
    return np.array([chosen[at] for at in range(len(keys))])
