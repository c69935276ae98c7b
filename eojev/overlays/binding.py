"""What a head or a policy was made for. It is meant for new imagery, so the source and its extent are no part of it."""

import math
from collections.abc import Collection, Iterable, Iterator

from pydantic import BaseModel, ConfigDict

from eojev.core.differences import changes, indented
from eojev.core.errors import InputError
from eojev.store.identity import ModelIdentity
from eojev.store.manifest import Manifest
from eojev.tasks.questions import TaskQuestion, question_changes, with_earlier

GROUND_SIZE_TOLERANCE = 0.1


class Binding(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: ModelIdentity | None  # of the run that it was made on. Only what reads that model is held to it.
    state: str
    questions: dict[str, TaskQuestion]
    appearance: dict[str, list[str]]
    chip_metres: float | None

    @classmethod
    def of(cls, run: Manifest, questions: Collection[str]) -> "Binding":
        is_joint = run.model is not None and run.model.joint_questions
        return cls(
            model=run.model,
            state=run.state,
            questions=run.questions if is_joint else with_earlier(run.questions, questions),
            appearance=run.appearance,
            chip_metres=run.chip_metres,
        )

    @property
    def is_joint(self) -> bool:
        """Whether the model's answer to one question depends on the others, so that all of them are bound."""
        return self.model is not None and self.model.joint_questions

    def differences(self, run: Manifest) -> Iterator[str]:
        """In what was asked and shown."""
        yield from changes("the state", self.state, run.state)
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
        before, after = self.chip_metres, run.chip_metres
        if before and after and not math.isclose(before, after, rel_tol=GROUND_SIZE_TOLERANCE):
            yield f"the chip's ground size: was {before:,.0f} m, now {after:,.0f} m"


def refuse(what: str, differences: Iterable[str]) -> None:
    if listed := indented(differences):
        raise InputError(f"the {what} was made for something else:{listed}")
