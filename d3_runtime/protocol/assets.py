"""Assets: images that a request mentions by a placeholder, in its state or in a question."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.images import Picture
from d3_runtime.protocol.questions import Question, parse_question
from d3_runtime.protocol.values import any_of, substitute


def asset_sources(raw: Any) -> dict[str, Any]:
    """Check `{placeholder: image}`."""
    if raw is None:
        return {}
    if not isinstance(raw, Mapping) or not all(isinstance(key, str) and key for key in raw):
        raise RequestError('assets is a dict of placeholder: image, such as {"<before>": "before.png"}')
    return dict(raw)


class Assets:
    """Puts the assets of one request in their places, and keeps track of where they went."""

    def __init__(self, pictures: Mapping[str, Picture], placements: Collection[str]) -> None:
        """`placements` are the fields of a question in which the model takes an image."""
        self._pictures = pictures
        self._placements = placements
        self._pattern = any_of(pictures)
        self._unused = dict.fromkeys(pictures)
        self.inline: dict[str, Picture] = {}  # by the marker that stands for each in a question's text

    def place_in_state(self, state: Any, shown: list[Picture]) -> Any:
        """Each use adds the image to `shown`, again if it is used again, and leaves its number in the text."""

        def number(match: re.Match[str]) -> str:
            shown.append(self._use(match))
            return f"[image {len(shown)}]"

        return substitute(state, self._pattern, number)

    def place_in_question(self, name: str, raw: Any, parsed: Question) -> Question:
        """Each use becomes a marker. Unlike a placeholder, a marker is in no key and survives being written as JSON."""
        given = dict(raw) if isinstance(raw, Mapping) else parsed.to_json()
        fields = ["instructions"]
        # The entries of a choice's list are its keys.
        if parsed.type != "choice" or isinstance(given["criteria"], Mapping):
            fields.append("criteria")
        for field in fields:
            given[field] = substitute(given.get(field), self._pattern, functools.partial(self._marker, name, field))
        return replace(parse_question(given), legend=parsed.legend)

    def refuse_unused(self) -> None:
        if self._unused:
            raise RequestError(f"the asset {next(iter(self._unused))!r} is never used, so the model would not see it")

    def _marker(self, question: str, field: str, match: re.Match[str]) -> str:
        if field not in self._placements:
            raise RequestError(
                f"question {question!r}: this model takes no image in {field}; use the asset {match[0]!r} in the state"
            )
        picture = self._use(match)
        marker = f"<image:{picture.digest.hex()}>"
        self.inline[marker] = picture
        return marker

    def _use(self, match: re.Match[str]) -> Picture:
        self._unused.pop(match[0], None)
        return self._pictures[match[0]]
