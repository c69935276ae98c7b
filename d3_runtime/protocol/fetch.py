"""The bytes behind a path, URL or data URL, and names for them that are safe to show."""

import base64
import hashlib
import os
import re
from pathlib import Path
from typing import Any

from d3_runtime.protocol.errors import ImageError

MAX_DOWNLOAD_BYTES = 64 * 2**20
DIGEST_BLOCKS, DIGEST_BLOCK_BYTES = 4096, 1024


def fetch_bytes(source: str | os.PathLike[str]) -> bytes:
    location = os.fspath(source)
    try:
        if location.startswith("data:"):
            return base64.b64decode(location.partition(",")[2])
        if location.startswith(("http://", "https://")):
            return _download(location)
        return Path(location).expanduser().read_bytes()
    except (OSError, ValueError) as error:
        reason = without_secrets(str(getattr(error, "strerror", None) or error))
        raise ImageError(f"cannot read {describe_source(location)}: {reason}") from None


def without_secrets(text: str) -> str:
    """`text` with the query and the password cut from every URL in it: access tokens live there."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    # Not only after a scheme: GDAL's messages quote the bare file name with its query.
    return re.sub(r"(?<=\S)\?(?=[\w.-]+=)[^\s'\"]*|(?:(://[^\s?]*)\?[^\s'\"]*)", r"\1", text)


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


def _download(url: str) -> bytes:
    import httpx

    data = bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response:
            if not response.is_success:
                raise OSError(f"the server answered {response.status_code}")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_DOWNLOAD_BYTES:
                    raise OSError(f"it is larger than {MAX_DOWNLOAD_BYTES >> 20} MiB")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise OSError(str(error)) from None
    return bytes(data)
