"""EO-Jev's JSON Lines: each row brings its own images, state, questions and answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from d3_runtime import RequestError, render_value, unknown_name
from eojev.core.digests import digest_of_files
from eojev.core.errors import InputError
from eojev.core.files import local_file
from eojev.imagery.grids import pixel_metres
from eojev.imagery.locations import JSON_LINES_SUFFIXES, is_remote, suffix_of
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.chip_digests import digests_of
from eojev.sources.library import ImageLibrary
from eojev.sources.spec import SourceSpec
from eojev.sources.viewer import Viewer
from eojev.sources.views import views_of, warn_of_no_outline
from eojev.tasks.documents import json_lines
from eojev.tasks.options import OptionMatcher, why_unmatched
from eojev.tasks.questions import Questions, TaskQuestion, parse_task_questions
from eojev.tasks.task import Task

ATTRIBUTES = ("group_id", "benchmark", "split", "task_family")
KEYS = ("id", "images", "state", "questions", "answer")


@dataclass(frozen=True)
class _Row:
    id: str
    images: tuple[str, ...]
    state: str
    questions: Questions
    labels: Mapping[str, str]
    attributes: Mapping[str, str]


class RowSource(Source):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        if not all(isinstance(each, str) and suffix_of(each) in JSON_LINES_SUFFIXES for each in spec.inputs):
            raise InputError("JSON Lines rows cannot be mixed with other sources in one run")
        if spec.cuts_chips or spec.names or spec.pairs or spec.max_cloud is not None or task.views:
            raise InputError("rows are used whole: names, views, and options such as --tile do not apply")
        warn_of_no_outline(task)
        self._rows = _read_rows(spec.locations, task)
        self.questions = _first_wordings(self._rows)
        self.attributes = _attributes_of(self._rows)
        images = list(dict.fromkeys(image for row in self._rows for image in row.images))
        (view,) = views_of(spec, task)
        self._library = ImageLibrary(images, view.options)
        self.viewer = Viewer(spec, task, [view], {name: [scene] for name, scene in self._library.examples.items()})

    def __len__(self) -> int:
        return len(self._rows)

    def outline(self, index: int) -> Chip:
        row = self._rows[index]
        return Chip(index, row.id, row.state, row.questions, labels=row.labels)

    @cached_property
    def chip_digests(self) -> pa.Array:
        return digests_of([row.images for row in self._rows])

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        scenes = [self._library.open(image) for image in self._rows[chip.index].images]
        # A row's own state is data. Only the task's is a template.
        if scenes and chip.state == self.task.state:
            state = self.viewer.state_writer.write(chip.state, scenes, pixel_metres(scenes[0].grid))
            chip = replace(chip, state=state)
        return self.viewer.show_whole(chip, scenes, band_statistics)

    def _fingerprints(self) -> dict[str, str]:
        return {"rows": digest_of_files(self.spec.locations)}

    def _files(self) -> dict[str, list[str]]:
        return {"rows": self.spec.locations}


def _read_rows(locations: Sequence[str], task: Task) -> list[_Row]:
    rows: dict[str, _Row] = {}
    for path in map(local_file, locations):
        for number, raw in json_lines(path):
            try:
                row = _parse_row(raw, path, number, task)
                if row.id in rows:
                    raise InputError(f"the id {row.id!r} is repeated")
            except (InputError, RequestError) as error:
                raise InputError(f"{path}, line {number}: {error}") from None
            rows[row.id] = row
    if not rows:
        raise InputError(f"{locations[0]} has no rows")
    return list(rows.values())


def _first_wordings(rows: Sequence[_Row]) -> Questions:
    """A question's first wording stands for it. Rows that word it otherwise keep their own options."""
    first: dict[str, TaskQuestion] = {}
    for row in rows:
        for name, question in row.questions.items():
            if first.setdefault(name, question).number != question.number:
                raise InputError(
                    f"the row {row.id!r}: a number's ranges must be alike in all rows; give {name!r} another id"
                )
    return first


def _attributes_of(rows: Sequence[_Row]) -> pa.Table:
    columns = {name: [row.attributes.get(name) or None for row in rows] for name in ATTRIBUTES}
    return pa.table({name: pa.array(values, pa.string()) for name, values in columns.items() if any(values)})


def _parse_row(raw: dict[str, Any], path: Path, number: int, task: Task) -> _Row:
    for key in raw:
        # Other keys are the file's own business, but a near miss would silently drop an image or a label.
        if key not in KEYS and _singular(key) in map(_singular, KEYS):
            raise InputError(unknown_name("key", key, KEYS))
    if "questions" not in raw and not task.questions:
        raise InputError("the row has no questions, and no task was given")
    questions = parse_task_questions(raw["questions"]) if "questions" in raw else task.questions
    return _Row(
        id=render_value(raw.get("id")) or f"{path.stem}:{number}",
        images=_images(raw.get("images") or [], path.parent),
        state=render_value(raw["state"]) if "state" in raw else task.state,
        questions=questions,
        labels=_labels(raw.get("answer"), questions),
        attributes={key: render_value(raw[key]) for key in ATTRIBUTES if key in raw},
    )


def _singular(key: str) -> str:
    return key.strip().lower().rstrip("s")


def _images(given: Any, folder: Path) -> tuple[str, ...]:
    images = [given] if isinstance(given, str) else given
    if not isinstance(images, list) or not all(isinstance(image, str) for image in images):
        raise InputError("images is a list of paths, relative to the file")
    return tuple(image if is_remote(image) else str(folder / image.replace("\\", "/")) for image in images)


def _labels(answer: Any, questions: Questions) -> dict[str, str]:
    if not isinstance(answer, Mapping | None):
        raise InputError("answer maps each question's id to its answer")
    labels = {}
    for name, given in (answer or {}).items():
        if name not in questions:
            raise InputError(f"in answer: {unknown_name('question', name, questions)}")
        if given is None:
            continue
        key = OptionMatcher(questions[name]).key_for(render_value(given))
        if key is None:
            raise InputError(f"in answer to {name!r}: {why_unmatched(given, questions[name])}")
        labels[name] = key
    return labels
