"""Short hashes. Stored files hold them, so what goes into one never changes."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from d3_runtime import content_digest


def short_digest(content: str | bytes) -> str:
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:16]


def sha256_of_file(path: Path) -> str:
    """Of all its bytes, where `content_digest` only samples a large file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of_files(paths: Iterable[str]) -> str:
    return short_digest(" ".join(content_digest(Path(path)) for path in paths))
