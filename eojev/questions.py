"""A task's questions: the engine's three types, and `number`, `after` and `codes` on top of them."""

import graphlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from d3_runtime import MAX_OPTIONS, Question, RequestError, parse_questions, unknown_name
from eojev.errors import InputError
from eojev.quantity import Quantity, to_float

TYPES = ("choice", "noul", "score", "number")
SHARED_KEYS = ("type", "instructions", "after")


@dataclass(frozen=True)
class TaskQuestion(Question):
    number: Quantity | None = None  # The model sees a choice among its ranges.
    after: tuple[str, ...] = ()  # the questions whose answers go into its state
    codes: tuple[tuple[int, str], ...] = ()  # what a reference raster calls each option

    @property
    def kind(self) -> str:
        return "number" if self.number else self.type


Questions = Mapping[str, TaskQuestion]


def parse_task_questions(raw: Any) -> dict[str, TaskQuestion]:
    if not isinstance(raw, Mapping):
        parse_questions(raw)  # says what it should be
    split = {}
    for name, question in raw.items():
        try:
            split[name] = _split(question)
        except RequestError as error:
            raise RequestError(f"question {name!r}: {error}") from None
    questions = {
        name: TaskQuestion(**vars(question), **split[name][1])
        for name, question in parse_questions({name: asked for name, (asked, _) in split.items()}).items()
    }
    for name, question in questions.items():
        for earlier in set(question.after) - set(questions):
            raise InputError(f"question {name!r}: in after, {unknown_name('question', earlier, questions)}")
        for option in {option for _, option in question.codes} - set(question.keys):
            raise InputError(f"question {name!r}: in codes, {unknown_name('option', option, question.keys)}")
    stages(questions)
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


def with_earlier(questions: Questions, names: Collection[str]) -> dict[str, TaskQuestion]:
    """The questions `names`, and all that they come after."""
    wanted = set(names)
    while more := {earlier for name in wanted & set(questions) for earlier in questions[name].after} - wanted:
        wanted |= more
    return {name: question for name, question in questions.items() if name in wanted}


def _split(raw: Any) -> tuple[Any, dict[str, Any]]:
    """What the engine is asked, and the fields that only a task has."""
    if not isinstance(raw, Mapping):
        return raw, {}
    if raw.get("type") not in (*TYPES, None):
        raise RequestError(unknown_name("type", raw["type"], TYPES))
    is_number = raw.get("type") == "number"
    known = (*SHARED_KEYS, *(("unit", "edges", "counts") if is_number else ("criteria", "codes")))
    for key in raw:
        if key not in known:
            raise RequestError(unknown_name("key", key, known))
    after = [raw["after"]] if isinstance(raw.get("after"), str) else raw.get("after") or []
    if not isinstance(after, list | tuple) or not all(isinstance(name, str) for name in after):
        raise RequestError("after is a list of the ids of other questions")
    asked = {key: raw[key] for key in ("type", "instructions", "criteria") if key in raw}
    own: dict[str, Any] = {"after": tuple(dict.fromkeys(after)), "codes": _codes(raw.get("codes") or {})}
    if own["codes"] and "criteria" not in raw and raw.get("type") == "choice":
        asked["criteria"] = list(dict.fromkeys(option for _, option in own["codes"]))
    if is_number:
        own["number"] = _quantity(raw)
        asked |= {"type": "choice", "criteria": own["number"].options()}
    return asked, own


def _codes(raw: Any) -> tuple[tuple[int, str], ...]:
    if not isinstance(raw, Mapping) or not all(str(code).isdecimal() for code in raw):
        raise RequestError("codes maps whole numbers to options, as in {40: cropland, 50: built up}")
    return tuple((int(code), str(option)) for code, option in raw.items())


def _quantity(raw: Mapping[str, Any]) -> Quantity:
    if ("edges" in raw) == ("counts" in raw):
        raise RequestError("a number needs either edges, such as [0, 10, 50, 200], or counts, such as [0, 10]")
    key = "edges" if "edges" in raw else "counts"
    given = raw[key] if isinstance(raw[key], list | tuple) else [None]
    values = [value for value in map(to_float, given) if value is not None]
    if len(values) < len(given):
        raise RequestError(f"{key} is a list of finite numbers, not {raw[key]!r}")
    for low, high in pairwise(values):
        if low >= high:
            raise RequestError(f"{key} must rise, but {high:g} comes after {low:g}")
    unit = str(raw.get("unit") or "").strip()
    if key == "edges":
        if len(values) < 3:
            raise RequestError("edges needs three numbers or more, to make two ranges")
        return Quantity(unit, tuple(values))
    if len(values) != 2 or not all(map(float.is_integer, values)) or values[1] - values[0] >= MAX_OPTIONS:
        raise RequestError(f"counts is the lowest and the highest whole number, under {MAX_OPTIONS} apart")
    return Quantity(unit, tuple(map(float, range(int(values[0]), int(values[1]) + 1))), is_count=True)
