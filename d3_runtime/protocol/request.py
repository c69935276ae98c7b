"""Requests and typed questions, checked once so that the rest of the engine can trust them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from d3_runtime.protocol.errors import RequestError, unknown_name
from d3_runtime.protocol.images import ImageReader, Picture, read_images

MAX_QUESTIONS = 256
MAX_IMAGES = 32
MAX_OPTIONS = 255
MAX_LEVELS = 10
MAX_NESTING = 64


@dataclass(frozen=True)
class Question:
    """One question, with every field already written as prompt text."""

    type: Literal["choice", "noul", "score"]
    instructions: str
    keys: tuple[str, ...]  # what an answer calls each option
    descriptions: tuple[str | None, ...]  # what the caller said about each option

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


@dataclass(frozen=True)
class Request:
    state: str
    pictures: tuple[Picture, ...]
    questions: Mapping[str, Question]


def parse_request(raw: Any, image_reader: ImageReader = read_images) -> Request:
    """Check a `{"state", "images", "questions"}` dict and decode its images."""
    if isinstance(raw, Request):
        return raw
    if not isinstance(raw, Mapping):
        raise RequestError(f"a request is a dict with state, images and questions, not {type(raw).__name__}")
    # System One clients also send the name of the model they want.
    _refuse_unknown_keys(raw, ("state", "images", "questions", "model"))
    questions = parse_questions(raw.get("questions"))
    try:
        state = render_value(raw.get("state"))
    except RequestError as error:
        raise RequestError(f"state: {error}") from None
    images = raw.get("images")
    if not isinstance(images, list | tuple):
        images = [] if images is None else [images]
    if len(images) > MAX_IMAGES:
        raise RequestError(f"a request takes at most {MAX_IMAGES} images, not {len(images)}")
    return Request(state, tuple(map(Picture.of, image_reader(images) if images else ())), questions)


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
            questions[name] = question if isinstance(question, Question) else _parse_question(question)
        except RequestError as error:
            problems.append(f"question {name!r}: {error}")
    if problems:
        raise RequestError("\n".join(problems))
    return questions


def render_value(value: Any) -> str:
    """A JSON value as it stands in a prompt: text as it is, null as nothing, anything else as JSON."""
    if value is None:
        return ""
    _refuse_deep_nesting(value)
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        text.encode()
    except UnicodeEncodeError:
        raise RequestError("the text is not valid Unicode (it holds a lone surrogate)") from None
    except (TypeError, ValueError) as error:
        raise RequestError(f"expected text or a JSON value ({error})") from None
    return text


def _parse_question(raw: Any) -> Question:
    if not isinstance(raw, Mapping):
        raise RequestError(f"expected a dict with type, instructions and criteria, not {type(raw).__name__}")
    _refuse_unknown_keys(raw, ("type", "instructions", "criteria"))
    kind, criteria = raw.get("type"), raw.get("criteria")
    if kind == "choice":
        keys, descriptions = _choice_options(criteria)
    elif kind == "noul":
        keys, descriptions = _noul_sides(criteria)
    elif kind == "score":
        keys, descriptions = _score_levels(criteria)
    elif kind is None:
        raise RequestError("needs a type: choice, noul or score")
    else:
        raise RequestError(unknown_name("type", kind, ("choice", "noul", "score")))
    return Question(kind, render_value(raw.get("instructions")), tuple(keys), tuple(descriptions))


def _choice_options(criteria: Any) -> tuple[list[str], Sequence[str | None]]:
    if not isinstance(criteria, Mapping | list | tuple):
        raise RequestError("a choice needs criteria: a list of options, or a dict of option: description")
    if not 1 <= len(criteria) <= MAX_OPTIONS:
        raise RequestError(f"a choice takes 1 to {MAX_OPTIONS} options, not {len(criteria)}")
    if any(isinstance(key, Mapping | list) for key in criteria):
        raise RequestError("to describe options, make criteria one dict of option: description, not a list of dicts")
    descriptions = criteria.values() if isinstance(criteria, Mapping) else [None] * len(criteria)
    return _distinct_texts(criteria, "option"), [None if text is None else render_value(text) for text in descriptions]


def _noul_sides(criteria: Any) -> tuple[list[str], Sequence[str | None]]:
    if not isinstance(criteria, Mapping | None):
        raise RequestError('the criteria of a noul are optional, and look like {"false": "...", "true": "..."}')
    sides = {render_value(key): render_value(text) for key, text in (criteria or {}).items()}
    _refuse_unknown_keys(sides, ("false", "true"))
    return ["false", "true"], [sides.get("false") or None, sides.get("true") or None]


def _score_levels(criteria: Any) -> tuple[list[str], Sequence[str | None]]:
    if not isinstance(criteria, list | tuple):
        raise RequestError("a score needs criteria: a list of levels, lowest first")
    if not 2 <= len(criteria) <= MAX_LEVELS:
        raise RequestError(f"a score takes 2 to {MAX_LEVELS} levels, not {len(criteria)}")
    return [str(level) for level in range(len(criteria))], _distinct_texts(criteria, "level")


def _distinct_texts(values: Any, what: str) -> list[str]:
    texts = [render_value(value) for value in values]
    if not all(text.strip() for text in texts):
        raise RequestError(f"one {what} is empty")
    text, count = Counter(texts).most_common(1)[0]
    if count > 1:
        raise RequestError(f"the {what} {text!r} is repeated")
    return texts


def _refuse_unknown_keys(raw: Mapping[Any, Any], known: tuple[str, ...]) -> None:
    for key in raw:
        if key not in known:
            raise RequestError(unknown_name("key", key, known))


def _refuse_deep_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        # By identity, so that a value that contains itself cannot multiply.
        containers = {id(item): item for item in level if isinstance(item, Mapping | list | tuple)}.values()
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, Mapping) else item)]
    raise RequestError(f"JSON is nested more than {MAX_NESTING} levels deep")
