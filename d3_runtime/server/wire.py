"""Requests as clients write them. Nothing in a body can make the server read a path or fetch a URL."""

import base64
import difflib
import json
import re
import string
from collections.abc import Mapping
from typing import Any, NamedTuple

from d3_runtime.protocol.errors import RequestError, unknown_name
from d3_runtime.protocol.request import MAX_IMAGES, refuse_videos
from d3_runtime.protocol.values import any_of, substitute
from d3_runtime.server.bodies import check_size

FIELDS = ("state", "questions", "images", "videos", "assets", "long_context", "x_render", "x_permutation_average")
# Both are far past any prompt. Three bytes of JSON can become a hundred as a Python object.
MOST_VALUES = 1_000_000
MOST_TEXT_BYTES = 8 * 2**20
BYTES_PER_VALUE = 100
BYTES_PER_CHARACTER = 4  # Python's widest, which a single emoji brings on a whole string

_PLACEHOLDER = re.compile(r"<image:[0-9a-f]{32}>")


class Message(NamedTuple):
    fields: dict[str, Any]  # with the bytes of a file for each of the `images` and `assets`
    size: int  # about how many bytes of memory they take


def read_request(parts: Mapping[str, bytes], model_places_assets: bool) -> Message:
    document = parts.get("request", b"")
    values = sum(map(document.count, (b",", b":", b"[")))
    if values > MOST_VALUES:
        raise RequestError(f"the JSON of a request may have {MOST_VALUES:,} commas, colons and brackets in all")
    fields = _read_fields(document)
    refuse_videos(fields.get("videos"))
    images = fields.get("images") or []
    assets = fields.get("assets") or {}
    if not isinstance(images, list) or not isinstance(assets, dict) or "" in assets:
        raise RequestError("images is a list, and assets an object of placeholders")
    if len(images) + len(assets) > MAX_IMAGES:
        raise RequestError(f"a request takes at most {MAX_IMAGES} images")
    described = [each for each in assets.values() if isinstance(each, dict)]
    unused = parts.keys() - {"request", *(str(each.get("part")) for each in described)}
    if unused:
        raise RequestError(f"no asset names the part {unused.pop()!r}, so the model would not see it")

    encoded = [*images, *(each.get("data_base64") for each in described)]
    text_bytes = len(document) - sum(len(each) for each in encoded if isinstance(each, str))
    if text_bytes > MOST_TEXT_BYTES:
        raise RequestError(f"a request may have {MOST_TEXT_BYTES >> 20} MiB of text beside its images")
    _check_placeholders(fields, assets)

    fields["images"] = list(map(_decoded, images))
    fields["assets"] = {placeholder: _asset(asset, parts) for placeholder, asset in assets.items()}
    # A part that several assets name is copied for each of them.
    file_bytes = sum(map(len, [*fields["images"], *fields["assets"].values()]))
    check_size(file_bytes)
    if assets and not model_places_assets:
        fields = _with_assets_as_images(fields)
    return Message(fields, file_bytes + BYTES_PER_CHARACTER * text_bytes + BYTES_PER_VALUE * values)


def _check_placeholders(fields: Mapping[str, Any], assets: Mapping[str, Any]) -> None:
    def check(match: re.Match[str]) -> str:
        if match[0] not in assets:
            raise RequestError(f"the placeholder {match[0]} has no asset")
        return match[0]

    substitute([fields.get("state"), fields.get("questions")], _PLACEHOLDER, check)


def _read_fields(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"the request is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise RequestError("the request is a JSON object with state and questions")
    for key in fields.keys() - FIELDS:
        # The protocol ignores unknown fields, but a near miss would give an answer about nothing.
        if difflib.get_close_matches(key[:40].lower(), FIELDS, cutoff=0.85) or key == "render":
            raise RequestError(unknown_name("field", key, FIELDS))
    return fields


def _with_assets_as_images(fields: dict[str, Any]) -> dict[str, Any]:
    """Each follows the images, and is called what EO-Jev's training text calls it.

    A client's placeholders are random, so left in they would give the same picture a new prompt each time.
    """
    images = fields["images"]
    assets = fields["assets"]
    names: dict[str, str] = {}

    def name_image(match: re.Match[str]) -> str:
        return names.setdefault(match[0], f"Image {len(images) + len(names) + 1}")

    state, questions = substitute([fields.get("state"), fields.get("questions")], any_of(assets), name_image)
    in_order = [assets[placeholder] for placeholder in dict.fromkeys([*names, *assets])]
    return fields | {"state": state, "questions": questions, "images": images + in_order, "assets": {}}


def _asset(asset: Any, parts: Mapping[str, bytes]) -> bytes:
    if isinstance(asset, dict) and asset.get("type") == "video":
        refuse_videos([asset])
    if not isinstance(asset, dict) or asset.get("type", "image") != "image":
        raise RequestError('an asset is {"type": "image"} with a part or data_base64')
    if "part" not in asset:
        return _decoded(asset.get("data_base64"))
    if not isinstance(asset["part"], str) or asset["part"] not in parts:
        raise RequestError(f"the body has no part {asset['part']!r}")
    return parts[asset["part"]]


def _decoded(image: Any) -> bytes:
    try:
        encoded = image.partition(",")[2] if image.startswith("data:") else image
        return base64.b64decode(encoded.encode("ascii").translate(None, string.whitespace.encode()), validate=True)
    except (AttributeError, ValueError):
        raise RequestError("an image is a data URL or base64; this server opens no path or URL") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")
