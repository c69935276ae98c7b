"""Request bodies as clients send them. Nothing in a body can make the server read a path or fetch a URL."""

import base64
import difflib
import json
import re
import zlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

import zstandard
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from d3_runtime.protocol.errors import RequestError, unknown_name
from d3_runtime.protocol.request import MAX_IMAGES, refuse_videos
from d3_runtime.protocol.values import any_of, substitute

MAX_BODY_BYTES = 64 * 2**20
FIELDS = ("state", "questions", "images", "videos", "assets", "long_context", "x_render", "x_permutation_average")
_PLACEHOLDER = re.compile(r"<image:[0-9a-f]{32}>")


class Refusal(Exception):
    """Any failure other than an invalid request."""

    def __init__(self, status: int, kind: str, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status, self.kind, self.retry_after = status, kind, retry_after


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = f"a body takes at most {MAX_BODY_BYTES >> 20} MiB, also once it is decompressed"
        raise Refusal(413, "request_too_large", limit)


def decompress(body: bytes, encoding: str) -> bytes:
    try:
        match encoding.strip().lower():
            case "" | "identity":
                return body
            case "zstd":
                body = (
                    zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(MAX_BODY_BYTES + 1)
                )
            case "gzip":
                body = zlib.decompressobj(wbits=31).decompress(body, MAX_BODY_BYTES + 1)
            case _:
                raise Refusal(415, "unsupported_encoding", "Content-Encoding is zstd, gzip or identity")
    except (zstandard.ZstdError, zlib.error) as error:
        raise Refusal(400, "invalid_request_error", f"the body cannot be decompressed: {error}") from None
    check_size(len(body))
    return body


async def split_parts(body: bytes, headers: Headers) -> dict[str, bytes]:
    """The parts of a multipart body by name. Any other body is the part `request`."""
    if not headers.get("content-type", "").lower().startswith("multipart/"):
        return {"request": body}

    async def stream() -> AsyncIterator[bytes]:
        yield body

    limits = {"max_files": MAX_IMAGES + 1, "max_fields": MAX_IMAGES + 1, "max_part_size": MAX_BODY_BYTES}
    try:
        form = await MultiPartParser(headers, stream(), **limits).parse()  # type: ignore[arg-type]
    except (MultiPartException, ValueError) as error:
        raise RequestError(f"the multipart body is malformed: {error}") from None
    try:
        return {name: part.encode() if isinstance(part, str) else await part.read() for name, part in form.items()}
    finally:
        await form.close()


def read_request(parts: Mapping[str, bytes], model_places_assets: bool) -> dict[str, Any]:
    """The request's fields, with the bytes of a file for each of its `images` and `assets`."""
    fields = _read_fields(parts.get("request", b""))
    refuse_videos(fields.get("videos"))
    images, assets = fields.get("images") or [], fields.get("assets") or {}
    if not isinstance(images, list) or not isinstance(assets, dict) or "" in assets:
        raise RequestError("images is a list, and assets an object of placeholders")
    if len(images) + len(assets) > MAX_IMAGES:
        raise RequestError(f"a request takes at most {MAX_IMAGES} images")
    named_parts = {str(each.get("part")) for each in assets.values() if isinstance(each, dict)}
    if unused := parts.keys() - {"request", *named_parts}:
        raise RequestError(f"no asset names the part {unused.pop()!r}, so the model would not see it")

    def check_placeholder(match: re.Match[str]) -> str:
        if match[0] not in assets:
            raise RequestError(f"the placeholder {match[0]} has no asset")
        return match[0]

    substitute([fields.get("state"), fields.get("questions")], _PLACEHOLDER, check_placeholder)
    fields["images"] = list(map(_decoded, images))
    fields["assets"] = {placeholder: _asset(asset, parts) for placeholder, asset in assets.items()}
    return fields if model_places_assets or not assets else _with_assets_as_images(fields)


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
    images, assets = fields["images"], fields["assets"]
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
        return base64.b64decode("".join(encoded.split()), validate=True)
    except (AttributeError, ValueError):
        raise RequestError("an image is a data URL or base64; this server opens no path or URL") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")
