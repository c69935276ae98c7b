"""A task's questions: the engine's three types, and `number`, `after`, `codes` and `ignore` on top of them."""

import graphlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from d3_runtime import Question, RequestError, explain, parse_questions, unknown_name
from eojev.core.differences import changes
from eojev.core.errors import InputError
from eojev.tasks.quantity import Quantity
from eojev.tasks.written import WRITTEN_QUESTION

# The fields that shape an answer, and what a message calls them.
COMPARED_FIELDS = {
    "kind": "type",
    "instructions": "wording",
    "keys": "options",
    "descriptions": "criteria",
    "after": "earlier questions",
}


@dataclass(frozen=True)
class TaskQuestion(Question):
    """Its `repr` is in the stored digest of a chip with no pictures, so a new field here needs `repr=False`."""

    number: Quantity | None = None  # The model sees a choice among its ranges.
    after: tuple[str, ...] = ()  # the questions whose answers go into its state
    codes: tuple[tuple[int, str], ...] = ()  # what a reference raster calls each option
    ignore: tuple[float, ...] = field(default=(), repr=False)  # values of a reference raster that are no label

    @property
    def kind(self) -> str:
        return "number" if self.number else self.type


Questions = Mapping[str, TaskQuestion]


def parse_task_questions(raw: Any) -> dict[str, TaskQuestion]:
    """Check `{id: question}`."""
    if not isinstance(raw, Mapping):
        parse_questions(raw)  # raises the error that says what it should be
    written = {}
    for name, question in raw.items():
        try:
            if isinstance(question, Mapping):
                written[name] = WRITTEN_QUESTION.validate_python(question)
        except ValidationError as error:
            raise RequestError(f"question {name!r}: {explain(error, is_union=True)}") from None
    for_the_engine = {name: question.for_the_engine() for name, question in written.items()}
    questions = {}
    for name, question in parse_questions({**raw, **for_the_engine}).items():
        task_fields = written[name].task_fields() if name in written else {}
        questions[name] = _with_codes_as_keys(TaskQuestion(**vars(question), **task_fields))
    _check_references(questions)
    return questions


def stages(questions: Questions) -> list[list[str]]:
    """Each stage needs only the answers of those before it."""
    order = graphlib.TopologicalSorter({name: question.after for name, question in questions.items()})
    try:
        order.prepare()
    except graphlib.CycleError as error:
        raise InputError(f"the questions come after each other in a cycle: {', '.join(error.args[1])}") from None
    found = []
    while ready := order.get_ready():
        found.append([name for name in questions if name in ready])
        order.done(*ready)
    return found


def in_order(questions: Questions) -> list[str]:
    """Each question after those whose answers it needs."""
    return [name for stage in stages(questions) for name in stage]


def with_earlier(questions: Questions, names: Collection[str]) -> dict[str, TaskQuestion]:
    """The questions `names`, and all that they come after."""
    wanted: set[str] = set()
    waiting = [name for name in names if name in questions]
    while waiting:
        name = waiting.pop()
        if name not in wanted:
            wanted.add(name)
            waiting += questions[name].after
    return {name: question for name, question in questions.items() if name in wanted}


def question_changes(before: Questions, after: Questions) -> Iterator[str]:
    """For each question that both have, the first way in which it differs."""
    for name in before:
        if name not in after:
            continue
        for compared, words in COMPARED_FIELDS.items():
            was, now = getattr(before[name], compared), getattr(after[name], compared)
            if was != now:
                yield from changes(f"the {words} of question {name!r}", was, now)
                break


def _with_codes_as_keys(question: TaskQuestion) -> TaskQuestion:
    """A task may give a score's levels by their texts, and a noul's sides as yes and no."""
    keys = {"yes": "true", "no": "false", "True": "true", "False": "false"} if question.type == "noul" else {}
    if question.type == "score":
        keys = dict(zip(map(str, question.descriptions), question.keys, strict=True))
    keys |= {key: key for key in question.keys}
    return replace(question, codes=tuple((code, keys.get(option, option)) for code, option in question.codes))


def _check_references(questions: Questions) -> None:
    for name, question in questions.items():
        for earlier in question.after:
            if earlier not in questions:
                raise InputError(f"question {name!r}: in after, {unknown_name('question', earlier, questions)}")
        for code, option in question.codes:
            if code in question.ignore:
                raise InputError(f"question {name!r}: {code} is in both codes and ignore")
            if option not in question.keys:
                raise InputError(f"question {name!r}: in codes, {unknown_name('option', option, question.keys)}")
    stages(questions)  # refuses a cycle
