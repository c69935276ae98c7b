"""What tells a run that resumes whether any byte of its files has changed.

A fingerprint samples a file, so that it is quick enough to identify imagery anywhere. A revision reads all of it.
"""

import os
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from d3_runtime import remote_revision
from eojev.core.digests import sha256_of_file
from eojev.core.progress import progress
from eojev.imagery.locations import is_remote, is_web_address

MOST_BYTES_HASHED = 8 * 2**30  # Past this in all, reading would hold up a run over a small part of a mosaic.
THREADS = 8


def revisions_of(locations: Collection[str]) -> dict[str, str]:
    """By path or URL. Empty for one that cannot be known, such as on a server that gives no ETag."""
    file_of = {location: _file_of(location) for location in locations}
    distinct = list(dict.fromkeys(file_of.values()))
    sizes = [Path(each).stat().st_size for each in distinct if os.path.isfile(each)]  # noqa: PTH113 (also URLs)
    of_file = _hashed if sum(sizes) <= MOST_BYTES_HASHED else _dated

    def revision(location: str) -> str:
        if is_remote(location):
            return remote_revision(location) if is_web_address(location) else ""
        try:
            return of_file(Path(location))
        except OSError:
            return ""

    pool = ThreadPoolExecutor(THREADS, "eojev-check")
    try:
        found = progress(pool.map(revision, distinct), "Checking files", total=len(distinct), delay=2)
        by_file = dict(zip(distinct, found, strict=True))
        return {location: by_file[file] for location, file in file_of.items()}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _file_of(location: str) -> str:
    """The path or URL in one of GDAL's names for a part of a file."""
    inside = re.match(r'(?:/vsi(?:zip|tar)/\{?(.+?\.(?:zip|tar|tgz|tar\.gz))\}?/|[A-Z]+\d?:"(.+)":)', location)
    if inside:
        location = inside[1] or inside[2]
    return location.removeprefix("/vsicurl/")


def _hashed(path: Path) -> str:
    return sha256_of_file(path)[:16]


def _dated(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}@{status.st_mtime_ns}"
