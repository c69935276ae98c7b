"""The rows of DataFrames and data sets, as inputs of the pipeline.

Unlike a request, a row may have columns that are not for the model, such as a label.
"""

import difflib
import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from d3_runtime.hf.inputs import INPUT_KEYS, is_image, refuse_missed_images
from d3_runtime.protocol.errors import RequestError

log = logging.getLogger(__name__)

MERGED_KEYS = "a Hugging Face data set gives every row's dict the keys of all rows, with null for those that it lacked"


def is_frame(inputs: Any) -> bool:
    return hasattr(inputs, "columns") and hasattr(inputs, "itertuples")


def is_data_set(inputs: Any) -> bool:
    return isinstance(inputs, torch.utils.data.Dataset) or _is_arrow(inputs)


def frame_inputs(frame: Any) -> Iterator[Any]:
    without_nan = frame.astype(object).where(frame.notna(), None)
    for values in without_nan.itertuples(index=False, name=None):
        yield _input_of(dict(zip(frame.columns, values, strict=True)))


def data_set_inputs(data_set: Any) -> Iterator[Any]:
    if isinstance(data_set, Mapping):
        raise RequestError(f"this holds several data sets; pass one of {', '.join(data_set)}")
    items = data_set if isinstance(data_set, Iterable) else map(data_set.__getitem__, range(len(data_set)))
    return map(_input_of_item, _unless_merged(items) if _is_arrow(data_set) else items)


def _is_arrow(inputs: Any) -> bool:
    return hasattr(inputs, "column_names")


def _input_of_item(item: Any) -> Any:
    if isinstance(item, Mapping):
        return _input_of(item)
    # As torchvision's data sets give them.
    is_labelled_image = isinstance(item, tuple) and len(item) == 2 and is_image(item[0]) and isinstance(item[1], int)
    return item[0] if is_labelled_image else item


def _input_of(row: Mapping[Any, Any]) -> dict[str, Any]:
    fields = {key: value for key, value in row.items() if key in INPUT_KEYS}
    others = {str(key): value for key, value in row.items() if key not in INPUT_KEYS}
    absent = [key for key in INPUT_KEYS if key not in fields]
    for key in others:
        if meant := difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.85):
            raise RequestError(f"unknown column {key!r}; did you mean {meant[0]!r}?")
    if fields.get("images") is None and fields.get("image") is None:
        refuse_missed_images(others)
    if not fields:
        raise RequestError(f"a row needs a column state or images, and has only {', '.join(others)}")
    if fields.get("questions") is not None:
        fields["questions"] = _questions(fields["questions"])
    return fields


def _questions(cell: Any) -> Any:
    """A dict or its JSON text. What only other rows have is null in this one."""
    if isinstance(cell, str):
        try:
            return json.loads(cell)
        except ValueError as error:
            raise RequestError(f"the column questions holds text that is not JSON ({error})") from None
    return {name: each for name, each in cell.items() if each is not None} if isinstance(cell, Mapping) else cell


def _unless_merged(rows: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """A null is a value of a state, and an option with no description, so such a key cannot just be dropped."""
    first_questions = None
    for row in rows:
        state, questions = row.get("state"), row.get("questions")
        if isinstance(state, Mapping) and _holds_null(state):
            raise RequestError(f"the state holds a null, and {MERGED_KEYS}; store the state as JSON text")
        if _has_undescribed_options(questions):
            if first_questions is None:
                first_questions = questions
                log.warning("Every row is asked with the same options: %s.", MERGED_KEYS)
            elif questions != first_questions:
                raise RequestError(
                    f"the rows' options cannot be told apart: {MERGED_KEYS}; store questions as JSON text"
                )
        yield row


def _has_undescribed_options(questions: Any) -> bool:
    asked = questions.values() if isinstance(questions, Mapping) else ()
    choices = [each.get("criteria") for each in asked if isinstance(each, Mapping) and each.get("type") == "choice"]
    return _holds_null(choices)


def _holds_null(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_holds_null, value.values() if isinstance(value, Mapping) else value))
    return value is None
