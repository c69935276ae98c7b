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
from d3_runtime.protocol.request import MAX_IMAGES, MAX_NESTING

MAX_BODY_BYTES = 64 * 2**20
FIELDS = ("state", "questions", "images", "assets", "x_render")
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


def read_request(parts: Mapping[str, bytes]) -> tuple[dict[str, Any], list[bytes]]:
    """The request's fields, and the files of its images in the order that the model sees them."""
    try:
        fields = json.loads(parts.get("request", b""), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"the request is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise RequestError("the request is a JSON object with state and questions")
    for key in fields.keys() - FIELDS:
        # The protocol ignores unknown fields, but a near miss would give an answer about nothing.
        if difflib.get_close_matches(key[:40].lower(), FIELDS, cutoff=0.85) or key == "render":
            raise RequestError(unknown_name("field", key, FIELDS))
    images, assets = fields.get("images") or [], fields.get("assets") or {}
    if not isinstance(images, list) or not isinstance(assets, dict) or "" in assets:
        raise RequestError("images is a list, and assets an object of placeholders")
    if len(images) + len(assets) > MAX_IMAGES:
        raise RequestError(f"a request takes at most {MAX_IMAGES} images")
    if unused := parts.keys() - {
        "request",
        *(str(each.get("part")) for each in assets.values() if isinstance(each, dict)),
    }:
        raise RequestError(f"no asset names the part {unused.pop()!r}, so the model would not see it")
    # A client's placeholders are random, so left in they would give the same picture a new prompt each time.
    pattern = re.compile("|".join([*map(re.escape, sorted(assets, key=len, reverse=True)), _PLACEHOLDER.pattern]))
    used: dict[str, str] = {}

    def name_image(match: re.Match[str]) -> str:
        if match[0] not in assets:
            raise RequestError(f"the placeholder {match[0]} has no asset")
        return used.setdefault(match[0], f"Image {len(images) + len(used) + 1}")

    for key in ("state", "questions"):
        fields[key] = _replaced(fields.get(key), pattern, name_image)
    return fields, [*map(_decoded, images), *(_asset(assets[name], parts) for name in dict.fromkeys([*used, *assets]))]


def _replaced(value: Any, pattern: re.Pattern[str], replacement: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return pattern.sub(replacement, value)
    if depth > MAX_NESTING + 3:
        return value  # Parsing will refuse it.
    if isinstance(value, dict):
        return {key: _replaced(each, pattern, replacement, depth + 1) for key, each in value.items()}
    return [_replaced(each, pattern, replacement, depth + 1) for each in value] if isinstance(value, list) else value


def _asset(asset: Any, parts: Mapping[str, bytes]) -> bytes:
    if not isinstance(asset, dict) or asset.get("type") != "image":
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
