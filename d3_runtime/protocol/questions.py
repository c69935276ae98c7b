"""Typed questions, checked once so that the rest of the engine can trust them."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from d3_runtime.protocol.errors import RequestError, unknown_name
from d3_runtime.protocol.values import refuse_unknown_keys, render_value

MAX_QUESTIONS = 256
MAX_OPTIONS = 255
MAX_LEVELS = 10
QUESTION_KEYS = ("type", "instructions", "criteria")
NOUL_SIDES = ("false", "true")


@dataclass(frozen=True)
class Question:
    """One question, with every field already written as prompt text."""

    type: Literal["choice", "noul", "score"]
    instructions: str
    keys: tuple[str, ...]  # what an answer calls each option
    descriptions: tuple[str | None, ...]  # what the caller said about each option
    # How an answer spells a score's levels. The model never sees it, so it is not compared, shown or stored.
    legend: Annotated[tuple[str, ...], Field(exclude=True)] = field(default=(), compare=False, repr=False, kw_only=True)

    @property
    def kind(self) -> str:
        """Its type as its author knows it. A subclass may ask something else, such as a number, as a choice."""
        return self.type

    def reversed(self) -> "Question":
        return replace(self, keys=self.keys[::-1], descriptions=self.descriptions[::-1])

    def to_json(self) -> dict[str, Any]:
        """As a caller would write it."""
        described = dict(zip(self.keys, self.descriptions, strict=True))
        sides = {key: text for key, text in described.items() if text}
        criteria = {"choice": described, "noul": sides, "score": list(self.descriptions)}[self.type]
        given = {"type": self.type, "instructions": self.instructions, "criteria": criteria}
        return {key: value for key, value in given.items() if value}

    def option_texts(self, no: str, yes: str) -> list[str]:
        """The words of each option. `no` and `yes` stand in for the sides of a noul that have no description."""
        if self.type == "choice":
            pairs = zip(self.keys, self.descriptions, strict=True)
            return [key if text is None else f"{key}: {text}" for key, text in pairs]
        if self.type == "noul":
            return [self.descriptions[0] or no, self.descriptions[1] or yes]
        return [str(text) for text in self.descriptions]


def parse_questions(raw: Any) -> dict[str, Question]:
    """Check `{id: question}`. One error names every bad question."""
    if not isinstance(raw, Mapping) or not raw:
        raise RequestError('questions must be a dict such as {"water": {"type": "noul", "instructions": "Any water?"}}')
    if len(raw) > MAX_QUESTIONS:
        raise RequestError(f"a request takes at most {MAX_QUESTIONS} questions, not {len(raw)}")
    questions, problems = {}, []
    for name, question in raw.items():
        try:
            if not isinstance(name, str) or not render_value(name):
                raise RequestError("its id must be non-empty text")
            questions[name] = question if isinstance(question, Question) else parse_question(question)
        except RequestError as error:
            problems.append(f"question {name!r}: {error}")
    if problems:
        raise RequestError("\n".join(problems))
    return questions


def parse_question(raw: Any) -> Question:
    if not isinstance(raw, Mapping):
        raise RequestError(f"expected a dict with type, instructions and criteria, not {type(raw).__name__}")
    kind = raw.get("type")
    if kind in ("box", "track"):
        raise RequestError(f"unknown type {kind!r}; this engine draws no boxes, and answers choice, noul and score")
    refuse_unknown_keys(raw, QUESTION_KEYS)
    instructions = _text_unless_falsy(raw.get("instructions"))
    match kind:
        case "choice":
            return _choice(instructions, raw.get("criteria"))
        case "noul":
            return _noul(instructions, raw.get("criteria"))
        case "score":
            return _score(instructions, raw.get("criteria"))
        case None:
            raise RequestError("needs a type: choice, noul or score")
    raise RequestError(unknown_name("type", kind, ("choice", "noul", "score")))


def _choice(instructions: str, criteria: Any) -> Question:
    if not isinstance(criteria, Mapping | list | tuple):
        raise RequestError("a choice needs criteria: a list of options, or a dict of option: description")
    if not 1 <= len(criteria) <= MAX_OPTIONS:
        raise RequestError(f"a choice takes 1 to {MAX_OPTIONS} options, not {len(criteria)}")
    if any(isinstance(key, Mapping | list) for key in criteria):
        raise RequestError("to describe options, make criteria one dict of option: description, not a list of dicts")
    keys = _distinct(map(render_value, criteria), "option")
    given = criteria.values() if isinstance(criteria, Mapping) else [None] * len(criteria)
    descriptions = tuple(None if text is None else render_value(text) for text in given)
    return Question("choice", instructions, keys, descriptions)


def _noul(instructions: str, criteria: Any) -> Question:
    if not isinstance(criteria, Mapping) and _text_unless_falsy(criteria):
        raise RequestError('the criteria of a noul are optional, and look like {"false": "...", "true": "..."}')
    sides = {render_value(key): _text_unless_falsy(text) for key, text in (criteria or {}).items()}
    refuse_unknown_keys(sides, NOUL_SIDES)
    return Question("noul", instructions, NOUL_SIDES, tuple(sides.get(side) or None for side in NOUL_SIDES))


def _score(instructions: str, criteria: Any) -> Question:
    if not isinstance(criteria, list | tuple):
        raise RequestError("a score needs criteria: a list of levels, lowest first")
    if not 2 <= len(criteria) <= MAX_LEVELS:
        raise RequestError(f"a score takes 2 to {MAX_LEVELS} levels, not {len(criteria)}")
    keys = tuple(str(level) for level in range(len(criteria)))
    texts = _distinct(("null" if level is None else render_value(level) for level in criteria), "level")
    legend = tuple(
        text if isinstance(level, str) else _compact(text) for level, text in zip(criteria, texts, strict=True)
    )
    return Question("score", instructions, keys, texts, legend=legend)


def _compact(json_text: str) -> str:
    return json.dumps(json.loads(json_text), ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def _text_unless_falsy(value: Any) -> str:
    """The format takes 0, false, [] and {} here for nothing, although a state spells them out."""
    text = render_value(value)
    return text if value else ""


def _distinct(given: Iterable[str], what: str) -> tuple[str, ...]:
    texts = tuple(given)
    if not all(texts):
        raise RequestError(f"one {what} is empty")
    text, count = Counter(texts).most_common(1)[0]
    if count > 1:
        raise RequestError(f"the {what} {text!r} is repeated")
    return texts
