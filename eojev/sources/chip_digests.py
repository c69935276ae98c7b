"""What tells a run that resumes whether the files of a chip have changed, where each chip has its own."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from d3_runtime import ImageError, content_digest
from eojev.core.digests import short_digest
from eojev.core.progress import progress
from eojev.imagery.hf_datasets import DatasetImage
from eojev.imagery.locations import is_remote, side_files, suffix_of
from eojev.sources.inputs import InMemory, Input, open_input
from eojev.sources.revisions import revisions_of

LARGEST_DIGESTED_WHOLE = 4 * 2**20  # by `content_digest`


def digests_of(chips: Sequence[Sequence[Input]]) -> pa.Array:
    """For each chip, a digest of its images, and after it the revisions of those that it does not cover whole."""
    distinct = list(dict.fromkeys(image for images in chips for image in images))
    digests = {image: _digest(image) for image in progress(distinct, "Checking files", delay=2)}
    files = {image: _files_past_the_digest(image) for image in distinct}
    revisions = revisions_of([file for own in files.values() for file in own])
    found = []
    for images in chips:
        own = [revisions[file] for image in images for file in files[image]]
        end = "." if all(own) else ""  # Nothing more is to be known.
        found.append("".join([*(digests[image] for image in images), *own, end]))
    return pa.array(found, pa.string())


def _files_past_the_digest(image: Input) -> list[str]:
    if isinstance(image, InMemory):
        return []
    if is_remote(image):
        return [image]
    try:
        if suffix_of(image) in (".vrt", ".json"):  # These name other files.
            return [file for band in open_input(image).bands for file in band.raster.files()]
        large = [file for file in _files_at(Path(image)) if file.stat().st_size > LARGEST_DIGESTED_WHOLE]
        return [str(file) for file in (*large, *side_files(Path(image)))]
    except (OSError, ImageError):
        return []


def _files_at(path: Path) -> list[Path]:
    return [file for file in sorted(path.rglob("*")) if file.is_file()] if path.is_dir() else [path]


def _digest(image: Input) -> str:
    try:
        if isinstance(image, InMemory):
            content = image.content.load() if isinstance(image.content, DatasetImage) else None
            return short_digest(content) if isinstance(content, bytes) else open_input(image).lead.fingerprint
        if is_remote(image):
            return "remote"
        return "".join(map(content_digest, _files_at(Path(image))))
    except (OSError, ImageError):
        return "unreadable"
