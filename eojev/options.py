"""Matches what people call an option to the option itself."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from d3_runtime import Question, unknown_name
from eojev.quantity import number_text
from eojev.questions import TaskQuestion

_NOUL_WORDS = {"true": ("yes", "y", "1", "1.0", "t"), "false": ("no", "n", "0", "0.0", "f")}


def option_names(question: Question) -> list[str]:
    """What to show a person for each option."""
    return [str(text) for text in question.descriptions] if question.type == "score" else list(question.keys)


class OptionMatcher:
    """Finds the option key for a label. `AnnualCrop` is `annual crop`, and a level has a number and a text."""

    def __init__(self, question: TaskQuestion) -> None:
        self._number = question.number
        spellings = [(str(code), key) for code, key in question.codes]
        spellings += zip(option_names(question), question.keys, strict=True)
        if question.type == "noul":
            spellings += [(word, key) for key, words in _NOUL_WORDS.items() for word in words]
        # A level is stored as its number, so the number wins if a level's text is also one.
        self._exact = dict(spellings) | {key: key for key in question.keys}
        self._loose: dict[str, set[str]] = {}
        for text, key in self._exact.items():
            self._loose.setdefault(loosely(text), set()).add(key)

    def key_for(self, label: Any) -> str | None:
        """For a number question, the number itself."""
        text = str(label)
        if self._number:
            return None if (value := self._number.parse(text)) is None else number_text(value)
        if text in self._exact:
            return self._exact[text]
        # A spreadsheet or a GIS stores the level 2 as 2.0.
        keys = self._loose.get(loosely(text)) or self._loose.get(re.sub(r"^(\d+)[.,]0+$", r"\1", text.strip()), set())
        return next(iter(keys)) if len(keys) == 1 else None


def why_unmatched(label: Any, question: TaskQuestion) -> str:
    if not question.number:
        return unknown_name("option", label, option_names(question))
    return f"{label!r} is not a plain number{' of 0 or more' * (question.number.floor == 0)}, such as 1250 or 1.25"


def is_export(columns: Iterable[str], question: str) -> bool:
    """Whether a table is one that `eojev export` wrote, also with columns deleted or cut short by a Shapefile."""
    names = [name.lower() for name in columns]
    return any(name.startswith(("valid_frac", f"{question.lower()}_p_", f"{question.lower()}_prob")) for name in names)


def loosely(text: str) -> str:
    """Without case, spaces and word separators. Signs and dots stay, since `1-5`, `1.5` and `15` all differ."""
    return re.sub(r"[\s_]+|(?<=[^\W\d])[-/](?=[^\W\d])", "", unicodedata.normalize("NFKC", text).casefold())
