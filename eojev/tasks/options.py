"""Matches what people call an option to the option itself."""

import re
import unicodedata
from collections.abc import Iterable

from d3_runtime import Question, unknown_name
from eojev.core.errors import InputError
from eojev.tasks.quantity import number_text
from eojev.tasks.questions import TaskQuestion

_SEPARATORS = re.compile(r"[\s_]+|(?<=[^\W\d])[-/](?=[^\W\d])")  # A hyphen or slash is one only between letters.
_WHOLE_NUMBER = re.compile(r"(\d+)(?:[.,]0+)?")  # A spreadsheet or a GIS stores the level 2 as 2.0.
_NOUL_WORDS = {"true": ("yes", "y", "1", "1.0", "t"), "false": ("no", "n", "0", "0.0", "f")}


def option_names(question: Question) -> list[str]:
    """What to show a person for each option."""
    return [str(text) for text in question.descriptions] if question.type == "score" else list(question.keys)


def spoken_names(question: Question) -> list[str]:
    """As an answer is said: "no" and "yes" for a noul."""
    return ["no", "yes"] if question.type == "noul" else option_names(question)


class OptionMatcher:
    """Finds the option key for a label. `AnnualCrop` is `annual crop`, and a level has a number and a text."""

    def __init__(self, question: TaskQuestion, uses_codes: bool = False) -> None:
        """With `uses_codes`, a number is one of the question's codes, even where it is also an option's own."""
        self._number = question.number
        codes = {str(code): key for code, key in question.codes}
        own = _own_spellings(question)
        if uses_codes and codes_clash(question):
            own = {text: key for text, key in own.items() if not _WHOLE_NUMBER.fullmatch(text)}
        self._exact = codes | own
        self._loose: dict[str, set[str]] = {}
        for text, key in self._exact.items():
            self._loose.setdefault(loosely(text), set()).add(key)

    @classmethod
    def for_labels(cls, question: TaskQuestion, labels: Iterable[object]) -> "OptionMatcher":
        return cls(question, uses_codes=are_codes(question, labels))

    def key_for(self, label: object) -> str | None:
        """For a number question, the number itself."""
        text = str(label)
        if self._number:
            value = self._number.parse(text)
            return None if value is None else number_text(value)
        if text in self._exact:
            return self._exact[text]
        whole = _WHOLE_NUMBER.fullmatch(text.strip())
        keys = self._loose.get(loosely(text)) or self._loose.get(whole[1] if whole else "", set())
        return next(iter(keys)) if len(keys) == 1 else None


def codes_clash(question: TaskQuestion) -> bool:
    """Whether a number could be a code or an option's own, such as a score's level, and mean another thing as each."""
    own = _own_spellings(question)
    is_overridden = any(own.get(str(code), key) != key for code, key in question.codes)
    return is_overridden or (question.type == "score" and any(str(code) != key for code, key in question.codes))


def are_codes(question: TaskQuestion, labels: Iterable[object], *, has_draws: bool = False) -> bool:
    """Whether the numbers among `labels` are the question's codes, and not its options' own.

    `has_draws` if they may come from the review page, which writes the options' own.
    """
    if not codes_clash(question):
        return False
    matches = (_WHOLE_NUMBER.fullmatch(text.strip()) for text in set(map(str, labels)))
    numbers = {match[1] for match in matches if match}
    own, codes = _own_spellings(question), {str(code): key for code, key in question.codes}
    if not numbers <= own.keys():
        return True
    if all(codes.get(number, own[number]) == own[number] for number in numbers):
        return False
    fit_the_codes = numbers <= codes.keys()
    # A typed file should hold codes, and the review page's the options' own. Either is in doubt if it looks otherwise.
    if fit_the_codes == has_draws:
        raise InputError(
            f"the labels {', '.join(sorted(numbers))} could be the question's codes ({', '.join(codes)}) or its "
            "options' own numbers; write the options' texts in their place"
        )
    return fit_the_codes


def why_unmatched(label: object, question: TaskQuestion) -> str:
    if question.number:
        return f"{label!r} is not a plain number{question.number.describe_limits()}, such as 25 or 1.25"
    if question.codes and _WHOLE_NUMBER.fullmatch(str(label).strip()):
        codes = ", ".join(str(code) for code, _ in question.codes)
        return (
            f"{label} is not among the question's codes ({codes}). If a raster has it for no label, list it in ignore"
        )
    return unknown_name("option", label, option_names(question))


def is_export(columns: Iterable[str], name: str, question: Question) -> bool:
    """Whether a table is one that `eojev export` wrote, also with columns deleted or cut short by a Shapefile."""
    own = ["valid_fraction", "valid_frac", f"{name}_probability", *(f"{name}_p_{key}" for key in question.keys)]
    present = set(map(str.lower, columns))
    is_cut_short = f"{name}_probability"[:10].lower() in present and not present.isdisjoint(["area_m2", "message"])
    return is_cut_short or not present.isdisjoint(map(str.lower, own))


def _own_spellings(question: TaskQuestion) -> dict[str, str]:
    spellings = dict(zip(option_names(question), question.keys, strict=True))
    if question.type == "noul":
        spellings |= {word: key for key, words in _NOUL_WORDS.items() for word in words}
    # A level is stored as its number, so the number wins if a level's text is also one.
    return spellings | {key: key for key in question.keys}


def loosely(text: str) -> str:
    """Without case, spaces and word separators. Signs and dots stay, since `1-5`, `1.5` and `15` all differ."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", text).casefold())
