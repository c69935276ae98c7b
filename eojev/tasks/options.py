"""Matches what people call an option to the option itself."""

import re
import unicodedata
from collections.abc import Iterable

from d3_runtime import Question, unknown_name
from eojev.tasks.quantity import number_text
from eojev.tasks.questions import TaskQuestion

_SEPARATORS = re.compile(r"[\s_]+|(?<=[^\W\d])[-/](?=[^\W\d])")  # A hyphen or slash is one only between letters.
_NOUL_WORDS = {"true": ("yes", "y", "1", "1.0", "t"), "false": ("no", "n", "0", "0.0", "f")}


def option_names(question: Question) -> list[str]:
    """What to show a person for each option."""
    return [str(text) for text in question.descriptions] if question.type == "score" else list(question.keys)


def spoken_names(question: Question) -> list[str]:
    """As an answer is said: "no" and "yes" for a noul."""
    return ["no", "yes"] if question.type == "noul" else option_names(question)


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

    def key_for(self, label: object) -> str | None:
        """For a number question, the number itself."""
        text = str(label)
        if self._number:
            value = self._number.parse(text)
            return None if value is None else number_text(value)
        if text in self._exact:
            return self._exact[text]
        # A spreadsheet or a GIS stores the level 2 as 2.0.
        without_decimals = re.sub(r"^(\d+)[.,]0+$", r"\1", text.strip())
        keys = self._loose.get(loosely(text)) or self._loose.get(without_decimals, set())
        return next(iter(keys)) if len(keys) == 1 else None


def why_unmatched(label: object, question: TaskQuestion) -> str:
    if not question.number:
        return unknown_name("option", label, option_names(question))
    limit = " of 0 or more" if question.number.floor == 0 else ""
    return f"{label!r} is not a plain number{limit}, such as 1250 or 1.25"


def is_export(columns: Iterable[str], question: str) -> bool:
    """Whether a table is one that `eojev export` wrote, also with columns deleted or cut short by a Shapefile."""
    own_prefixes = ("valid_frac", f"{question.lower()}_p_", f"{question.lower()}_prob")
    return any(name.lower().startswith(own_prefixes) for name in columns)


def loosely(text: str) -> str:
    """Without case, spaces and word separators. Signs and dots stay, since `1-5`, `1.5` and `15` all differ."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", text).casefold())
