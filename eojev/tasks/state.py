"""A task's state as the model gets it: with its placeholders filled, and its images named."""

import logging
import math
import re
from collections.abc import Iterable, Sequence

from eojev.imagery.scene import Scene
from eojev.tasks.presentation import Presentation

log = logging.getLogger(__name__)

PLACEHOLDER = re.compile(r"\{(gsd|sensor|date)\}")
_ANY_FACT = r"[^\n]{1,60}"
_ANY_DATE = r"( \([\d-]+\))?"


class StateWriter:
    def __init__(self, view_names: Sequence[str], presentation: Presentation) -> None:
        self._view_names = view_names if presentation.captions else []
        self._warned_of: set[str] = set()

    def write(self, template: str, scenes: Sequence[Scene], pixel_metres: tuple[float, float] | None) -> str:
        facts = {
            "gsd": _ground_sample_distance(pixel_metres) if pixel_metres else "",
            "sensor": _listed(scene.sensor_title for scene in scenes),
            "date": _listed(scene.product.date for scene in scenes),
        }
        for fact in PLACEHOLDER.findall(template):
            if not facts[fact] and fact not in self._warned_of:
                self._warned_of.add(fact)
                log.warning('The state uses {%s}, which the imagery does not record, so it reads "unknown".', fact)
        lines = [PLACEHOLDER.sub(lambda match: facts[match[1]] or "unknown", template)] if template else []
        for number, (name, scene) in enumerate(zip(self._view_names, scenes, strict=False), 1):
            if name:
                date = f" ({scene.product.date})" if scene.product.date else ""
                lines.append(f"{_caption(number, name)}{date}.")
        return "\n".join(lines)

    def could_write(self, state: str, template: str) -> bool:
        """For some imagery. A policy is meant for other dates too, so the states of its own run would not do."""
        fixed_parts = PLACEHOLDER.split(template)[::2]
        lines = [_ANY_FACT.join(map(re.escape, fixed_parts))] if template else []
        for number, name in enumerate(self._view_names, 1):
            if name:
                lines.append(re.escape(_caption(number, name)) + _ANY_DATE + r"\.")
        return re.fullmatch("\n".join(lines), state) is not None


def _caption(number: int, view_name: str) -> str:
    return f"Image {number} is {view_name}"


def _ground_sample_distance(pixel_metres: tuple[float, float]) -> str:
    side = math.sqrt(math.prod(pixel_metres))
    to_three_digits = float(f"{side:.3g}")
    return f"{to_three_digits:g}"


def _listed(facts: Iterable[str | None]) -> str:
    return " and ".join(dict.fromkeys(fact for fact in facts if fact))
