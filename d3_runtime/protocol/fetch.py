"""The bytes behind a path, URL or data URL, and names for them that are safe to show."""

import base64
import functools
import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from d3_runtime.protocol.errors import ImageError
from d3_runtime.protocol.secrets import keep_secrets_out_of, without_secrets

if TYPE_CHECKING:
    import httpx

MAX_DOWNLOAD_BYTES = 64 * 2**20
DIGEST_BLOCKS, DIGEST_BLOCK_BYTES = 4096, 1024
SECONDS_TO_ANSWER = 30

keep_secrets_out_of("httpx")


def fetch_bytes(source: str | os.PathLike[str], most_downloaded: int = MAX_DOWNLOAD_BYTES) -> bytes:
    location = os.fspath(source)
    try:
        if location.startswith("data:"):
            return base64.b64decode(location.partition(",")[2])
        if location.startswith(("http://", "https://")):
            return _download(location, most_downloaded)
        return Path(location).expanduser().read_bytes()
    except (OSError, ValueError) as error:
        reason = without_secrets(str(getattr(error, "strerror", None) or error))
        raise ImageError(f"cannot read {describe_source(location)}: {reason}") from None


def describe_source(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        return "the image"
    if str(source).startswith("data:"):
        return "the data URL"
    text = without_secrets(str(source))
    return text if len(text) < 300 else f"{text[:40]}..."


def content_digest(path: Path) -> str:
    """Of a whole file up to 4 MiB. Of a larger one, its size and 4,096 blocks spread through it."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, max(size // DIGEST_BLOCKS, DIGEST_BLOCK_BYTES)):
            file.seek(offset)
            digest.update(file.read(DIGEST_BLOCK_BYTES))
    return digest.hexdigest()[:16]


def remote_revision(url: str) -> str:
    """A file's ETag or else its date, as its server gives them. Empty if it gives neither."""
    import httpx

    try:
        # Not HEAD, for which a signed URL is not signed.
        with _client().stream("GET", url, headers={"Range": "bytes=0-0"}) as response:
            headers = response.headers if response.is_success else httpx.Headers()
    except (httpx.HTTPError, httpx.InvalidURL):
        return ""
    return headers.get("etag") or headers.get("last-modified", "")


@functools.cache
def _client() -> "httpx.Client":
    """Making one takes as long as a request."""
    import httpx

    return httpx.Client(follow_redirects=True, timeout=SECONDS_TO_ANSWER)


def _download(url: str, limit: int) -> bytes:
    import httpx

    data = bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=SECONDS_TO_ANSWER) as response:
            if not response.is_success:
                raise OSError(f"the server answered {response.status_code}")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > limit:
                    raise OSError(f"it is larger than {limit >> 20} MiB")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise OSError(str(error)) from None
    return bytes(data)
