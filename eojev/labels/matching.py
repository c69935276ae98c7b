"""Turns labels as people wrote them into chip numbers and option keys. Nothing unknown is dropped."""

import functools
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.labels.columns import BIASED_DRAWS, CANT_TELL, DRAWN_ELSEWHERE, LABELS, QUEUE_DRAWS, RANDOM_DRAW
from eojev.labels.origin import refuse_other_chips
from eojev.store.chip_index import ChipIndex
from eojev.store.chip_keys import ChipKeys
from eojev.store.table import positions_of
from eojev.tasks.options import OptionMatcher, are_codes, is_export, loosely, why_unmatched
from eojev.tasks.questions import Questions, TaskQuestion

log = logging.getLogger(__name__)

CANT_TELL_SPELLINGS = ("can'ttell", "can\N{RIGHT SINGLE QUOTATION MARK}ttell", "canttell", "cannottell", "?")
DRAWS = (RANDOM_DRAW, *BIASED_DRAWS)
LEAST_COVER = 0.5  # of a chip, for a polygon's label or a raster's to count


@dataclass(frozen=True)
class Sheet:
    """Labels as they were written. Every column has an entry for each id."""

    origin: str
    ids: Sequence[str]
    labels: Mapping[str, Sequence[object]]  # by question
    draws: Mapping[str, Sequence[str]]  # by question
    keys: ChipKeys | None = None
    uses_codes: bool | None = None  # whether a number is a question's code or an option's own, where that is known
    is_from_the_page: bool = False  # It leaves blank only the questions that it did not ask.


def match_sheet(sheet: Sheet, index: ChipIndex, assume_random: bool = False) -> pa.Table:
    """The sheet as a table of chip, question, label and draw.

    With `assume_random`, a list of some of the run's chips is a random draw, also where it does not say so.
    """
    rows = _rows(sheet, index)
    chips = index.table["chip"].take(rows).to_numpy()
    is_from_elsewhere = np.zeros(len(chips), bool)
    if sheet.keys:
        own_keys = index.keys_at(rows)
        refuse_other_chips(sheet.origin, sheet.ids, sheet.keys, own_keys)
        is_from_elsewhere = sheet.keys.is_other_population(own_keys)
    labels_of = {name: pa.array(_keys(sheet, name, chips, index), pa.string()) for name in sheet.labels}
    has_a_label = {name: labels.is_valid().to_numpy(zero_copy_only=False) for name, labels in labels_of.items()}
    is_empty_line = ~np.logical_or.reduce([np.zeros(len(chips), bool), *has_a_label.values()])
    if is_empty_line.all():
        raise InputError(f"{sheet.origin} has no labels for this run's chips")
    lists_a_draw = assume_random and len(np.unique(chips)) < index.manifest.chips
    tables = []
    for name, labels in labels_of.items():
        draws = _draws(sheet, name, is_from_elsewhere, default=RANDOM_DRAW if lists_a_draw else None)
        is_skipped = _is_skipped(has_a_label[name], draws)
        if sheet.is_from_the_page:
            is_skipped &= is_empty_line
        table = pa.table([chips, pa.repeat(name, len(chips)), labels, draws], schema=LABELS)
        tables.append(table.filter(has_a_label[name] | is_skipped))
    return pa.concat_tables(tables)


def question_columns(origin: str, header: Sequence[str], questions: Questions) -> dict[str, int]:
    """Which column holds each question's labels."""
    found: dict[str, int] = {}
    for name in questions:
        # In a file that `eojev export` wrote, the column named after the question holds the model's answer.
        exported = is_export(header, name, questions[name])
        wanted = f"{name}_label" if exported else name
        hits = [at for at, text in enumerate(header) if text in (wanted, f"'{wanted}")]
        hits = hits or [at for at, text in enumerate(header) if loosely(text) == loosely(wanted)]
        if len(hits) > 1:
            raise InputError(f"{origin} has {len(hits)} columns called {wanted!r}")
        if hits:
            found[name] = hits[0]
        elif exported:
            log.warning("In %s, %r holds the model's answers. Labels go in a column %r.", origin, name, wanted)
    if not found:
        raise InputError(
            f"{origin} has no column of labels for a question ({', '.join(questions)}); it has {', '.join(header[:20])}"
        )
    return found


def draw_columns(header: Sequence[str], questions: Iterable[str]) -> dict[str, int]:
    """An export has one for each question, and a label file one for all."""
    names = [loosely(name) for name in header]
    found: dict[str, int] = {}
    for question in questions:
        for wanted in (loosely(f"{question}_draw"), "draw"):
            if wanted in names:
                found.setdefault(question, names.index(wanted))
    return found


def label_matcher(
    question: TaskQuestion, uses_codes: bool, own_options: tuple[str, ...] | None = None
) -> Callable[[str], str | None]:
    if own_options and own_options != question.keys:
        question = replace(question, keys=own_options, descriptions=own_options)
    options = OptionMatcher(question, uses_codes)

    @functools.cache
    def key_for(text: str) -> str | None:
        if not text.strip():
            return None
        # A leading apostrophe keeps a spreadsheet from running the cell.
        key = options.key_for(text) or options.key_for(text.removeprefix("'"))
        if key is not None:
            return key
        if loosely(text) in CANT_TELL_SPELLINGS:
            return CANT_TELL
        raise InputError(why_unmatched(text, question))

    return key_for


def _keys(sheet: Sheet, name: str, chips: np.ndarray, index: ChipIndex) -> list[str | None]:
    """The option key or number of each of the sheet's cells for one question. None for an empty cell."""
    question, cells = index.questions[name], sheet.labels[name]
    if question.number:
        _refuse_mixed_decimals(sheet.origin, name, cells)
    positions = positions_of(index.table, name, chips)
    own_options = index.table["options"].take(pa.array(positions, mask=positions < 0)).to_pylist()
    matcher_for = functools.cache(functools.partial(label_matcher, question, _uses_codes(sheet, name, question)))
    keys = []
    for id, cell, options, position in zip(sheet.ids, cells, own_options, positions, strict=True):
        matcher = matcher_for(tuple(options) if options else None)
        try:
            key = None if cell is None else matcher(str(cell))
            if key and position < 0:
                raise InputError("this chip was not asked that question")
        except InputError as error:
            raise InputError(f"{sheet.origin}: {name} of {id}: {error}") from None
        keys.append(key)
    return keys


def _uses_codes(sheet: Sheet, name: str, question: TaskQuestion) -> bool:
    if sheet.uses_codes is not None:
        return sheet.uses_codes
    try:
        return are_codes(question, sheet.labels[name], has_draws=any(sheet.draws.get(name, ())))
    except InputError as error:
        raise InputError(f"{sheet.origin}: in {name}, {error}") from None


def _refuse_mixed_decimals(origin: str, name: str, cells: Sequence[object]) -> None:
    """Beside 12,5, the number 1.250 is over a thousand."""
    if any("," in str(cell) for cell in cells):
        for cell in cells:
            if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(cell).strip()):
                raise InputError(f"{origin}: {name} has decimal commas, so {cell} is unclear; write no thousands marks")


def _rows(sheet: Sheet, index: ChipIndex) -> pa.Array:
    """For each id, where in the table its chip's first row is."""
    known = index.table["id"].combine_chunks()
    ids = pa.array(sheet.ids, pa.string())
    tidied = pc.utf8_trim_whitespace(ids)
    tidied = pc.replace_substring_regex(tidied, "^'", "")
    tidied = pc.replace_substring(tidied, "\\", "/")
    rows = pc.coalesce(pc.index_in(ids, known), pc.index_in(tidied, known))
    if rows.null_count:
        unknown = ids.filter(rows.is_null())
        raise InputError(
            f"{sheet.origin}: {len(unknown)} id(s) are not in the run, such as {unknown[0].as_py()!r}; "
            f"the run's ids look like {known[0].as_py() if len(known) else ''!r}"
        )
    return rows


def _draws(sheet: Sheet, question: str, is_from_elsewhere: np.ndarray, default: str | None) -> pa.Array:
    written = sheet.draws.get(question) or [""] * len(sheet.ids)
    draws = [text.strip().lower() or None for text in written]
    if unknown := set(draws) - {None, *DRAWS}:
        raise InputError(f"{sheet.origin}: draw is {', '.join(DRAWS)} or empty, not {unknown.pop()!r}")
    stated = pa.array(draws, pa.string())
    if default and stated.null_count == len(stated):
        stated = stated.fill_null(default)
    is_from_a_queue = pc.is_in(stated, pa.array(QUEUE_DRAWS)).to_numpy(zero_copy_only=False)
    return pc.if_else(is_from_elsewhere & ~is_from_a_queue, DRAWN_ELSEWHERE, stated)


def _is_skipped(has_a_label: np.ndarray, draws: pa.Array) -> np.ndarray:
    """The blanks of a random draw. Those at the end count too, since sorting a spreadsheet puts them there."""
    is_drawn = pc.equal(draws, RANDOM_DRAW).fill_null(False).to_numpy(zero_copy_only=False)
    return is_drawn & ~has_a_label & (is_drawn & has_a_label).any()
