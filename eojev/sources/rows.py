"""EO-Jev's JSON Lines: each row brings its own images, state, questions and answers."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from d3_runtime import RequestError, content_digest, render_value, unknown_name
from eojev.chip import Chip
from eojev.documents import parse_json
from eojev.errors import InputError
from eojev.imagery.statistics import colour_statistics
from eojev.imagery.storage import is_remote
from eojev.imagery.whole import picture_of
from eojev.options import OptionMatcher, why_unmatched
from eojev.questions import Questions, parse_task_questions
from eojev.sources.base import Source
from eojev.sources.library import ImageLibrary, digests_of
from eojev.sources.spec import SourceSpec
from eojev.sources.views import views_of
from eojev.task import Task

ATTRIBUTES = ("group_id", "benchmark", "split", "task_family")
KEYS = ("id", "images", "state", "questions", "answer")


@dataclass(frozen=True)
class _Row:
    id: str
    images: tuple[str, ...]
    state: str
    questions: Questions
    labels: Mapping[str, str]
    attributes: tuple[str | None, ...]


class RowSource(Source):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        if spec.tile or spec.features or spec.names or spec.max_cloud is not None or task.views:
            raise InputError("rows are used whole: --tile, --features, --max-cloud, names and views do not apply")
        rows: dict[str, _Row] = {}
        for path in map(Path, spec.locations):
            for number, raw in json_lines(path):
                try:
                    row = _parse_row(raw, path, number, task)
                    if rows.setdefault(row.id, row) is not row:
                        raise InputError(f"the id {row.id!r} is repeated")
                except (InputError, RequestError) as error:
                    raise InputError(f"{path}, line {number}: {error}") from None
        if not rows:
            raise InputError(f"{spec.locations[0]} has no rows")
        self._rows = list(rows.values())
        # A question's first wording stands for it. Rows that word it otherwise keep their own options.
        self.questions = {}
        for row in self._rows:
            self.questions |= {name: each for name, each in row.questions.items() if name not in self.questions}
            for name in (name for name, each in row.questions.items() if each.number != self.questions[name].number):
                raise InputError(
                    f"the row {row.id!r}: a number's ranges must be alike in all rows; give {name!r} another id"
                )
        images = list(dict.fromkeys(image for row in self._rows for image in row.images))
        self.views = views_of(spec, task)
        self._library = ImageLibrary(images, self.views[0].options)
        self._describe([(name, [scene]) for name, scene in self._library.examples.items()])
        columns = zip(ATTRIBUTES, zip(*(row.attributes for row in self._rows), strict=True), strict=True)
        self.attributes = pa.table({name: pa.array(values, pa.string()) for name, values in columns if any(values)})

    def __len__(self) -> int:
        return len(self._rows)

    def fingerprints(self) -> dict[str, str]:
        files = " ".join(content_digest(Path(location)) for location in self.spec.locations)
        return {"rows": hashlib.sha256(files.encode()).hexdigest()[:16]}

    def chip_digests(self) -> list[str]:
        return digests_of([row.images for row in self._rows])

    def outline(self, index: int) -> Chip:
        row = self._rows[index]
        return Chip(index, row.id, row.state, row.questions, labels=row.labels)

    def _fill(self, chip: Chip) -> Chip:
        scenes = [self._library.open(image) for image in self._rows[chip.index].images]
        # A row's own state is data. Only the task's is a template.
        if scenes and chip.state == self.task.state:
            chip = replace(chip, state=self._state(chip.state, scenes, scenes[0].grid.pixel_metres()))
        images = tuple(map(picture_of, scenes))

        def measure_bands() -> dict[str, np.ndarray]:
            alike = [scene for scene in scenes if [*scene.measured] == self.band_names.get("bands")]
            return {"bands": np.concatenate([scene.band_statistics(scene.grid) for scene in alike])} if alike else {}

        features = {"colour": colour_statistics(images)} if images else {}
        return replace(chip, images=images, features=features, measure_bands=measure_bands)


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                try:
                    row = parse_json(line)
                except (ValueError, RecursionError) as error:
                    raise InputError(f"{path}, line {number}: not one JSON object on a line ({error})") from None
                if not isinstance(row, dict):
                    raise InputError(f"{path}, line {number}: not one JSON object on a line")
                yield number, row
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _parse_row(raw: dict[str, Any], path: Path, number: int, task: Task) -> _Row:
    for key in raw:
        # Other keys are the file's own business, but a near miss would silently drop an image or a label.
        if key not in KEYS and key.strip().lower().rstrip("s") in [known.rstrip("s") for known in KEYS]:
            raise InputError(unknown_name("key", key, KEYS))
    if "questions" not in raw and not task.questions:
        raise InputError("the row has no questions, and no task was given")
    questions = parse_task_questions(raw["questions"]) if "questions" in raw else task.questions
    images = raw.get("images") or []
    images = [images] if isinstance(images, str) else images
    if not isinstance(images, list) or not all(isinstance(image, str) for image in images):
        raise InputError("images is a list of paths, relative to the file")
    return _Row(
        id=render_value(raw.get("id")) or f"{path.stem}:{number}",
        images=tuple(image if is_remote(image) else str(path.parent / image.replace("\\", "/")) for image in images),
        state=render_value(raw["state"]) if "state" in raw else task.state,
        questions=questions,
        labels=_labels(raw.get("answer"), questions),
        attributes=tuple(render_value(raw.get(key)) or None for key in ATTRIBUTES),
    )


def _labels(answer: Any, questions: Questions) -> dict[str, str]:
    if not isinstance(answer, Mapping | None):
        raise InputError("answer maps each question's id to its answer")
    labels = {}
    for name, given in (answer or {}).items():
        if name not in questions:
            raise InputError(f"in answer: {unknown_name('question', name, questions)}")
        if given is not None:
            if (key := OptionMatcher(questions[name]).key_for(render_value(given))) is None:
                raise InputError(f"in answer to {name!r}: {why_unmatched(given, questions[name])}")
            labels[name] = key
    return labels
