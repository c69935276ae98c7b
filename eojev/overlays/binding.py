"""What a head or a policy was made for. It is meant for new imagery, so the source and its extent are no part of it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from d3_runtime import Question
from eojev.core.differences import changes, indented
from eojev.core.errors import InputError
from eojev.imagery.rendering import EIGHT_BIT
from eojev.store.identity import EncoderIdentity, ModelIdentity
from eojev.store.manifest import Manifest
from eojev.tasks.presentation import Presentation
from eojev.tasks.questions import TaskQuestion, question_changes, with_earlier
from eojev.tasks.state import StateWriter

NEARLY = 0.9  # Two ground sizes count as the same if the smaller is at least this share of the larger.
WIDEST_GAP = 2  # between two sizes in one range, as a ratio


class Binding(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: ModelIdentity | None  # of the run that it was made on. Only what reads that model is held to it.
    encoder: EncoderIdentity | None = None  # likewise
    state: str
    questions: dict[str, TaskQuestion]
    appearance: dict[str, list[str]]
    presentation: Presentation = Presentation()
    chip_metres: float | None
    chip_metres_ranges: list[tuple[float, float]] = []  # that hold all its chips, which may differ
    is_of_plain_pictures: bool = False  # whole 8-bit images with no place

    @classmethod
    def of(cls, run: Manifest, table: pa.Table, questions: Collection[str]) -> "Binding":
        is_joint = run.model is not None and run.model.joint_questions
        sizes = table["chip_metres"].filter(pc.equal(table["status"], "ok")).drop_null().to_numpy()
        return cls(
            model=run.model and run.model.model_copy(update={"location": None}),  # Users name it themselves.
            encoder=run.encoder,
            state=run.state,
            questions=run.questions if is_joint else with_earlier(run.questions, questions),
            appearance=run.appearance,
            presentation=run.presentation,
            chip_metres=run.chip_metres,
            chip_metres_ranges=_ranges_of(np.union1d(sizes, run.chip_sizes)),
            is_of_plain_pictures=not (run.scenes or run.crs) and list(run.appearance.values()) == [[EIGHT_BIT]],
        )

    @property
    def is_joint(self) -> bool:
        """Whether the model's answer to one question depends on the others, so that all of them are bound."""
        return self.model is not None and self.model.joint_questions

    def differences(self, run: Manifest) -> Iterator[str]:
        """Each way in which `run` asks or shows something else than this was made for."""
        yield from changes("the state", self.state, run.state)
        yield from self.presentation.differences(run.presentation)
        yield from (f"the question {name!r} is missing" for name in self.questions if name not in run.questions)
        if self.is_joint:
            yield from changes("the questions asked together", ", ".join(self.questions), ", ".join(run.questions))
        yield from question_changes(self.questions, run.questions)
        yield from changes("the views", ", ".join(self.appearance), ", ".join(run.appearance))
        for view, seen in self.appearance.items():
            now = run.appearance.get(view, seen)
            if not set(now) <= set(seen):
                what = f"the rendering of {view}" if view else "the rendering"
                yield from changes(what, " or ".join(seen), " or ".join(now))
        other_sizes = [round_metres(metres) for metres in run.chip_sizes if self.is_another_size(metres)]
        for metres in dict.fromkeys(other_sizes):
            yield f"the chip's ground size: was {self.describe_sizes()}, now {metres} m"

    def widened_by(self, others: Sequence["Binding"]) -> "Binding":
        """A binding that also takes the renderings and the ground sizes of `others`."""
        if not others:
            return self
        everyone = [self, *others]
        seen = {view: sorted({way for each in everyone for way in each.appearance[view]}) for view in self.appearance}
        known_sizes = [each.chip_metres for each in everyone if each.chip_metres]
        ranges = sorted({sizes for each in everyone for sizes in each._size_ranges})
        widened = {
            "appearance": seen,
            "chip_metres": known_sizes[0] if known_sizes else None,
            "chip_metres_ranges": ranges,
            "is_of_plain_pictures": any(each.is_of_plain_pictures for each in everyone),
        }
        return self.model_copy(update=widened)

    def trusting_pictures_for(self, run: Manifest) -> "Binding":
        """Plain pictures, such as JPEG chips, do not say how they were rendered. Any true colour of `run` may be it."""
        if not self.is_of_plain_pictures:
            return self
        alike = {each.appearance() for _, each in run.renderings if each.is_usual_true_colour}
        widened = {view: sorted({*seen, *alike}) for view, seen in self.appearance.items()}
        return self.model_copy(update={"appearance": widened})

    def is_another_size(self, metres: float | np.ndarray) -> np.ndarray:
        """Of one chip, or of an array. A size that is not known, or NaN, passes."""
        is_another = np.full(np.shape(metres), bool(self._size_ranges))
        for smallest, largest in self._size_ranges:
            is_another &= (metres < smallest * NEARLY) | (metres * NEARLY > largest)
        return is_another

    def describe_sizes(self) -> str:
        ranges = [describe_range(smallest, largest) for smallest, largest in self._size_ranges]
        return f"{' or '.join(dict.fromkeys(ranges))} m"

    @property
    def _size_ranges(self) -> list[tuple[float, float]]:
        return self.chip_metres_ranges or ([(self.chip_metres, self.chip_metres)] if self.chip_metres else [])

    def fits_together(self, questions: Iterable[Question]) -> bool:
        """Whether a request's questions leave each other's answers as they were in the run."""
        if not self.is_joint:
            return True
        return list(map(wording, questions)) == [wording(each) for each in self.questions.values() if not each.after]

    def state_writer(self) -> StateWriter:
        return StateWriter(list(self.appearance), self.presentation)

    def fits_state(self, state: str) -> bool:
        return self.state_writer().could_write(state, self.state)

    def fits_pictures(self, appearances: Sequence[str]) -> bool:
        """A picture that arrives in 8 bits does not say how it was rendered, so that is taken on trust."""
        known = self.appearance.values()
        if len(appearances) != len(known):
            return False
        return all(given == EIGHT_BIT or given in seen for given, seen in zip(appearances, known, strict=True))


def _ranges_of(sizes: np.ndarray) -> list[tuple[float, float]]:
    """The smallest and the largest of each cluster of `sizes`, which are sorted."""
    runs = np.split(sizes, np.flatnonzero(sizes[1:] > WIDEST_GAP * sizes[:-1]) + 1)
    return [(float(each[0]), float(each[-1])) for each in runs if len(each)]


def wording(question: Question) -> tuple[dict[str, Any], tuple[str, ...]]:
    """With the keys, since dicts are equal in any order and the order of the options changes an answer."""
    return question.to_json(), question.keys


def round_metres(metres: float) -> str:
    return f"{metres:,.0f}" if metres >= 10 else f"{metres:.2g}"


def describe_range(smallest: float, largest: float) -> str:
    """Of ground sizes: "80 to 640", or just one number where both round to it."""
    low, high = round_metres(smallest), round_metres(largest)
    return low if low == high else f"{low} to {high}"


def refuse(what: str, differences: Iterable[str]) -> None:
    if listed := indented(differences):
        raise InputError(f"the {what} was made for something else:{listed}")
