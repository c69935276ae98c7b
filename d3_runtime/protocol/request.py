"""A request: a state, images and questions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from d3_runtime.protocol.assets import Assets, asset_sources
from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.images import ImageReader, Picture, read_images, read_pictures
from d3_runtime.protocol.questions import Question, parse_questions
from d3_runtime.protocol.values import refuse_unknown_keys, render_value

MAX_IMAGES = 32
# System One clients also send the name of the model that they want.
REQUEST_KEYS = ("state", "images", "questions", "videos", "assets", "long_context", "model")
# Ends the id of a choice's reversed copy. A caller's ids are valid Unicode, so none ends in a lone surrogate.
REVERSED = "\ud800"


@dataclass(frozen=True)
class Request:
    state: str
    pictures: tuple[Picture, ...]
    questions: Mapping[str, Question]  # all that the model answers, reversed copies included
    inline: Mapping[str, Picture] = field(default_factory=dict)  # images inside questions, by their markers
    long_context: bool = False

    @property
    def own_questions(self) -> dict[str, Question]:
        """Those that the caller asked."""
        return {name: question for name, question in self.questions.items() if not name.endswith(REVERSED)}

    def in_both_orders(self) -> "Request":
        """With a reversed copy of each choice. A response averages the two."""
        copies = {
            name + REVERSED: question.reversed()
            for name, question in self.own_questions.items()
            if question.type == "choice" and len(question.keys) > 1
        }
        return replace(self, questions={**self.questions, **copies})


def parse_request(raw: Any, image_reader: ImageReader = read_images, image_placements: Collection[str] = ()) -> Request:
    """Check a `{"state", "images", "questions"}` dict and decode its images.

    `image_placements` are the fields of a question, if any, in which the model takes one of the request's `assets`.
    """
    if isinstance(raw, Request):
        return raw
    if not isinstance(raw, Mapping):
        raise RequestError(f"a request is a dict with state, images and questions, not {type(raw).__name__}")
    refuse_unknown_keys(raw, REQUEST_KEYS)
    refuse_videos(raw.get("videos"))
    questions = parse_questions(raw.get("questions"))
    state = _state_text(raw.get("state"))
    images = _as_list(raw.get("images"))
    named = asset_sources(raw.get("assets"))

    sources = [*images, *named.values()]
    _check_image_count(len(sources))
    pictures = read_pictures(sources, image_reader)
    request = Request(state, tuple(pictures[: len(images)]), questions, long_context=bool(raw.get("long_context")))
    if not named:
        return request
    assets = Assets(dict(zip(named, pictures[len(images) :], strict=True)), image_placements)
    return _with_assets(request, raw, assets)


def refuse_videos(videos: Any) -> None:
    if _as_list(videos):
        raise RequestError("videos are not supported; pass the frames that matter as images")


def _with_assets(request: Request, raw: Mapping[str, Any], assets: Assets) -> Request:
    shown = list(request.pictures)
    state = _state_text(assets.place_in_state(raw.get("state"), shown))
    _check_image_count(len(shown))
    questions = {
        name: assets.place_in_question(name, raw["questions"][name], question)
        for name, question in request.questions.items()
    }
    assets.refuse_unused()
    return replace(request, state=state, pictures=tuple(shown), questions=questions, inline=assets.inline)


def _state_text(state: Any) -> str:
    try:
        return render_value(state)
    except RequestError as error:
        raise RequestError(f"state: {error}") from None


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, list | tuple):
        return list(given)
    return [] if given is None else [given]


def _check_image_count(count: int) -> None:
    if count > MAX_IMAGES:
        raise RequestError(f"a request takes at most {MAX_IMAGES} images, not {count}")
