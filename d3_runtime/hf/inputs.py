"""What people hand to a pipeline, as request dicts."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.request import REQUEST_KEYS
from d3_runtime.protocol.values import refuse_unknown_keys

LOCATION_STARTS = ("http://", "https://", "s3://", "gs://", "data:image/", "/", "./", "../", "~/")
IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".jp2", ".webp", ".bmp", ".gif", ".vrt", ".img")
# Hugging Face's image data sets have the singular.
ROW_KEYS = (*REQUEST_KEYS, "image")


class Row(dict[Any, Any]):
    """Of a table or a data set. Unlike a request, it may have columns that are not for the model, such as a label."""


def is_many(inputs: Any) -> bool:
    """Whether `inputs` stands for several requests."""
    if is_frame(inputs) or _is_data_set(inputs):
        return True
    return isinstance(inputs, Iterable) and not (isinstance(inputs, str | Mapping) or is_image(inputs))


def is_frame(inputs: Any) -> bool:
    return hasattr(inputs, "columns") and hasattr(inputs, "itertuples")


def each_of(inputs: Any) -> Iterator[Any]:
    if is_frame(inputs):
        without_nan = inputs.astype(object).where(inputs.notna(), None)
        rows = without_nan.itertuples(index=False, name=None)
        return (Row(zip(inputs.columns, row, strict=True)) for row in rows)
    if not _is_data_set(inputs):
        return iter(inputs)
    items = inputs if isinstance(inputs, Iterable) else map(inputs.__getitem__, range(len(inputs)))
    return (Row(item) if isinstance(item, Mapping) else item for item in items)


def as_request(given: Any, shared: Mapping[str, Any]) -> dict[str, Any]:
    """`shared` holds the keywords of the call, such as `questions`."""
    own = _own_fields(given, shared)
    if twice := sorted(own.keys() & shared.keys()):
        raise RequestError(f"the input has its own {twice[0]}, so do not pass {twice[0]}= too")
    return {**shared, **own}


def is_image(value: Any) -> bool:
    """A string counts if it names a file, or looks as if it should. A mistyped path must not become a state."""
    if isinstance(value, str):
        names_an_image = value.partition("?")[0].strip().lower().endswith(IMAGE_ENDINGS) and "\n" not in value.strip()
        return names_an_image or value.startswith(LOCATION_STARTS) or os.path.exists(value)  # noqa: PTH110 (any length)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "uif" and value.ndim in (2, 3)
    if isinstance(value, torch.Tensor):
        return value.ndim in (2, 3)
    return isinstance(value, Image.Image | os.PathLike | bytes)


def _is_data_set(inputs: Any) -> bool:
    """Of torch or of Hugging Face."""
    return isinstance(inputs, torch.utils.data.Dataset) or hasattr(inputs, "column_names")


def _own_fields(given: Any, shared: Mapping[str, Any]) -> dict[str, Any]:
    if given is None:
        return {}
    if is_image(given):
        return {"images": [given]}
    if isinstance(given, list | tuple) and any(map(is_image, given)):
        return {"images": list(given)}
    if isinstance(given, Row):
        _refuse_missed_columns(given, shared)
        return _request_fields({key: value for key, value in given.items() if key in ROW_KEYS})
    if isinstance(given, Mapping) and any(key in ROW_KEYS for key in given):
        refuse_unknown_keys(given, ROW_KEYS)
        return _request_fields(given)
    if isinstance(given, Mapping):
        _refuse_missed_images(given)
    return {"state": given}


def _refuse_missed_columns(row: Row, shared: Mapping[str, Any]) -> None:
    absent = [key for key in ROW_KEYS if key not in row]
    others = {str(key): value for key, value in row.items() if key not in ROW_KEYS}
    for key in others:
        if meant := difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.85):
            raise RequestError(f"unknown column {key!r}; did you mean {meant[0]!r}?")
    if not ("images" in row or "image" in row or "images" in shared):
        _refuse_missed_images(others)
    if len(others) == len(row):
        raise RequestError(f"a row needs a column state or images, and has only {', '.join(others)}")


def _refuse_missed_images(fields: Mapping[Any, Any]) -> None:
    for key, value in fields.items():
        if any(map(is_image, _listed(value))):
            raise RequestError(f"{key!r} holds an image, which the model would not see; name it 'images'")


def _request_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    fields = {key: value for key, value in given.items() if value is not None}
    if "image" in fields and "images" in fields:
        raise RequestError("a request has either image or images, not both")
    if "image" in fields:
        fields["images"] = fields.pop("image")
    if "images" in fields:
        fields["images"] = list(map(_undecoded_file, _listed(fields["images"])))
    return fields


def _listed(value: Any) -> list[Any]:
    """Parquet gives a list of paths back as an array."""
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return list(value) if is_list else [value]


def _undecoded_file(image: Any) -> Any:
    """A Hugging Face data set stores an image as its bytes or its path."""
    if isinstance(image, Mapping) and image.keys() == {"bytes", "path"}:
        return image["bytes"] or image["path"]
    return image
