"""From the bytes that a client sent to the parts of its request."""

import asyncio
import zlib
from collections.abc import AsyncGenerator

import zstandard
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.request import MAX_IMAGES
from d3_runtime.server.replies import Refusal

MAX_BODY_BYTES = 64 * 2**20


class _InMemoryParser(MultiPartParser):
    spool_max_size = MAX_BODY_BYTES


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = f"a body takes at most {MAX_BODY_BYTES >> 20} MiB, also once it is decompressed"
        raise Refusal(413, "request_too_large", limit)


def decompress(body: bytes, encoding: str, most_bytes: int) -> bytes:
    """Stops one byte past `most_bytes`."""
    try:
        match encoding.strip().lower():
            case "" | "identity":
                return body
            case "zstd":
                return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(most_bytes + 1)
            case "gzip":
                return zlib.decompressobj(wbits=31).decompress(body, most_bytes + 1)
            case _:
                raise Refusal(415, "unsupported_encoding", "Content-Encoding is zstd, gzip or identity")
    except (zstandard.ZstdError, zlib.error) as error:
        raise Refusal(400, "invalid_request_error", f"the body cannot be decompressed: {error}") from None


def split_parts(body: bytes, headers: Headers) -> dict[str, bytes]:
    """The parts of a multipart body by name. Any other body is the part `request`. Not for the event loop's thread."""
    if not headers.get("content-type", "").lower().startswith("multipart/"):
        return {"request": body}
    return asyncio.run(_read_form(body, headers))


async def _read_form(body: bytes, headers: Headers) -> dict[str, bytes]:
    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    most_parts = MAX_IMAGES + 1
    parser = _InMemoryParser(
        headers, stream(), max_files=most_parts, max_fields=most_parts, max_part_size=MAX_BODY_BYTES
    )
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise RequestError(f"the multipart body is malformed: {error}") from None
    try:
        return {name: part.encode() if isinstance(part, str) else await part.read() for name, part in form.items()}
    finally:
        await form.close()
