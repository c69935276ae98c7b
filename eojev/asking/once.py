"""A task asked once, about whole images that the model sees together."""

import numpy as np

from d3_runtime import DecisionModel, Picture, Response, distribution
from eojev.asking.chain import ask_in_stages
from eojev.imagery.grids import pixel_metres
from eojev.imagery.whole import open_scenes, warn_if_shrunk, whole_picture
from eojev.sources.chip import Chip
from eojev.sources.spec import SourceSpec
from eojev.sources.views import check_order, check_two_pictures, views_of, warn_of_no_outline
from eojev.tasks.quantity import UNCALIBRATED
from eojev.tasks.state import StateWriter
from eojev.tasks.task import Task


def chip_of(spec: SourceSpec, task: Task) -> Chip:
    views = views_of(spec, task)
    if spec.names:
        locations = [spec.locations[spec.names.index(view.source)] for view in views]
    else:  # Each image is shown in every view.
        locations = [location for location in spec.locations for _ in views]
        views = views * len(spec.locations)
    check_two_pictures(spec, task, len(views))
    warn_of_no_outline(task)
    scenes = open_scenes(locations, [view.options for view in views])
    check_order(task, scenes)
    for scene in scenes:
        warn_if_shrunk(scene)
    size = pixel_metres(scenes[0].grid) if scenes else None
    state = StateWriter([view.name for view in views], task.presentation).write(task.state, scenes, size)
    pictures = tuple(Picture.of(whole_picture(scene)) for scene in scenes)
    return Chip(0, "", state, task.questions, pictures)


def ask_about(model: DecisionModel, chip: Chip, *, permutation_average: bool = False) -> Response:
    (response,) = ask_in_stages(model, [chip], permutation_average=permutation_average)
    for name, answer in response["answers"].items():
        if quantity := chip.questions[name].number:
            probabilities = np.array([list(distribution(answer).values())])
            answer |= {key: float(value) for key, (value,) in quantity.summarise(probabilities).items()}
            answer |= {"type": "number", "unit": quantity.unit, "calibration": UNCALIBRATED}
    return response
