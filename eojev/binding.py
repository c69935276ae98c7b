"""What a head or a policy was made for. It is meant for new imagery, so the source and its extent are no part of it."""

import math
from collections.abc import Collection, Iterator

from pydantic import BaseModel

from eojev.errors import InputError
from eojev.jobs.manifest import Manifest, ModelIdentity, changes, model_changes, question_changes
from eojev.questions import TaskQuestion, with_earlier

GROUND_SIZE_TOLERANCE = 0.1


class Binding(BaseModel):
    model: ModelIdentity | None
    state: str
    questions: dict[str, TaskQuestion]
    appearance: dict[str, list[str]]
    chip_metres: float | None

    @classmethod
    def of(cls, run: Manifest, questions: Collection[str]) -> "Binding":
        shared = {field: getattr(run, field) for field in ("model", "state", "appearance", "chip_metres")}
        is_joint = run.model and run.model.joint_questions
        return cls(questions=run.questions if is_joint else with_earlier(run.questions, questions), **shared)

    @property
    def is_joint(self) -> bool:
        """Whether the model's answer to one question depends on the others, so that all of them are bound."""
        return bool(self.model and self.model.joint_questions)

    def differences(self, run: Manifest) -> Iterator[str]:
        yield from model_changes(self.model, run.model)
        yield from changes("the state", self.state, run.state)
        yield from (f"the question {name!r} is missing" for name in self.questions if name not in run.questions)
        if self.is_joint:
            yield from changes("the questions asked together", ", ".join(self.questions), ", ".join(run.questions))
        shared = [name for name in self.questions if name in run.questions]
        yield from question_changes(*({name: each.questions[name] for name in shared} for each in (self, run)))
        yield from changes("the views", ", ".join(self.appearance), ", ".join(run.appearance))
        for view, seen in self.appearance.items():
            if not set(now := run.appearance.get(view, seen)) <= set(seen):
                yield from changes(f"the rendering{view and ' of '}{view}", " or ".join(seen), " or ".join(now))
        before, after = self.chip_metres, run.chip_metres
        if before and after and not math.isclose(before, after, rel_tol=GROUND_SIZE_TOLERANCE):
            yield f"the chip's ground size: was {before:,.0f} m, now {after:,.0f} m"


def refuse(what: str, differences: list[str]) -> None:
    if differences:
        raise InputError(f"the {what} was made for something else:" + "".join(f"\n  {each}" for each in differences))
