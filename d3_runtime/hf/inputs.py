"""One input of the pipeline, as a request dict."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.request import REQUEST_KEYS
from d3_runtime.protocol.values import refuse_unknown_keys

LOCATION_STARTS = ("http://", "https://", "s3://", "gs://", "data:image/", "/", "./", "../", "~/")
IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".jp2", ".webp", ".bmp", ".gif", ".vrt", ".img")
VIDEO_ENDINGS = (".mp4", ".webm", ".mov", ".mkv", ".avi")
# What makes a dict a request, and not a state. Hugging Face's image data sets have the singular.
INPUT_KEYS = ("state", "images", "image", "questions", "videos", "assets")


def as_request(given: Any, shared: Mapping[str, Any]) -> dict[str, Any]:
    """`shared` holds the keywords of the call, such as `questions`."""
    own = _own_fields(given)
    if twice := sorted(own.keys() & shared.keys()):
        raise RequestError(f"the input has its own {twice[0]}, so do not pass {twice[0]}= too")
    return {**shared, **own}


def is_image(value: Any) -> bool:
    """A string counts if it names a file, or looks as if it should. A mistyped path must not become a state."""
    if isinstance(value, str):
        is_there = os.path.exists(value)  # noqa: PTH110 (`Path` raises on long text)
        return is_there or value.startswith(LOCATION_STARTS) or _ends_in(value, IMAGE_ENDINGS)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "uif" and value.ndim in (2, 3)
    if isinstance(value, torch.Tensor):
        return value.ndim in (2, 3)
    return isinstance(value, Image.Image | os.PathLike | bytes)


def refuse_missed_images(fields: Mapping[Any, Any]) -> None:
    for key, value in fields.items():
        # By its ending alone: a label may well be the name of a folder.
        if any(_ends_in(each, IMAGE_ENDINGS) if isinstance(each, str) else is_image(each) for each in _listed(value)):
            raise RequestError(f"{key!r} holds an image, which the model would not see; name it 'images'")


def _own_fields(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if isinstance(given, str | os.PathLike) and _is_video(os.fspath(given)):
        return {"videos": [given]}
    if is_image(given):
        return {"images": [given]}
    if isinstance(given, list | tuple) and any(map(is_image, given)):
        return {"images": list(given)}
    if isinstance(given, Mapping) and any(key in INPUT_KEYS for key in given):
        return _request_fields(given)
    if isinstance(given, Mapping):
        refuse_missed_images(given)
    return {"state": given}


def _request_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    refuse_unknown_keys(given, (*REQUEST_KEYS, "image"))
    fields = {key: value for key, value in given.items() if value is not None}
    if "image" in fields:
        if "images" in fields or isinstance(fields["image"], list):
            raise RequestError("image is a request's only image; for a slice of a data set, use its select method")
        fields["images"] = fields.pop("image")
    if "images" in fields:
        fields["images"] = list(map(_undecoded_file, _listed(fields["images"])))
    return fields


def _is_video(text: str) -> bool:
    return text.startswith("data:video/") or _ends_in(text, VIDEO_ENDINGS)


def _ends_in(text: str, endings: tuple[str, ...]) -> bool:
    """As the name of a file, or as a URL with a query."""
    return "\n" not in text.strip() and text.partition("?")[0].strip().lower().endswith(endings)


def _listed(value: Any) -> list[Any]:
    """Parquet gives a list of paths back as an array."""
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return list(value) if is_list else [value]


def _undecoded_file(image: Any) -> Any:
    """A Hugging Face data set stores an image as its bytes or its path."""
    if isinstance(image, Mapping) and image.keys() == {"bytes", "path"}:
        return image["bytes"] or image["path"]
    return image
