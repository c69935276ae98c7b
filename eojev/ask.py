"""A task asked once, about whole images that the model sees together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from d3_runtime import DecisionModel, Response
from eojev.chain import ask_in_stages
from eojev.chip import Chip
from eojev.imagery.whole import open_scenes, picture_of, warn_if_shrunk
from eojev.quantity import UNCALIBRATED
from eojev.sources import SourceSpec
from eojev.sources.base import write_state
from eojev.sources.views import views_of
from eojev.task import Task


def chip_of(images: Sequence[str], task: Task, **rendering: Any) -> Chip:
    spec = SourceSpec.parse(images, **rendering)
    views = views_of(spec, task)
    if spec.names:
        shown = [(spec.locations[spec.names.index(view.source)], view) for view in views]
    else:
        shown = [(location, view) for location in spec.locations for view in views]
    scenes = open_scenes([location for location, _ in shown], [view.options for _, view in shown])
    for scene in scenes:
        warn_if_shrunk(scene)
    size = scenes[0].grid.pixel_metres() if scenes else None
    state = write_state(task.state, scenes, [view.name for _, view in shown], size, set())
    return Chip(0, "", state, task.questions, tuple(map(picture_of, scenes)))


def ask_about(model: DecisionModel, chip: Chip, *, permutation_average: bool = False) -> Response:
    (response,) = ask_in_stages(model, [chip], permutation_average=permutation_average)
    for name, answer in response["answers"].items():
        if quantity := chip.questions[name].number:
            summary = quantity.summarise(np.array([list(answer["probabilities"].values())]))
            answer |= {key: float(values[0]) for key, values in summary.items()}
            answer |= {"type": "number", "unit": quantity.unit, "calibration": UNCALIBRATED}
    return response
