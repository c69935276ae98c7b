"""Folders and patterns as lists of images."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from d3_runtime import without_secrets
from eojev.errors import InputError
from eojev.imagery.discover import band_folder
from eojev.imagery.storage import PICTURE_SUFFIXES, RASTER_SUFFIXES, is_remote

SUFFIXES = PICTURE_SUFFIXES | RASTER_SUFFIXES


def list_images(locations: Sequence[str]) -> dict[str, str]:
    """Every image's location by its id: its path below the folder that all the local sources share."""
    roots, found = [], []
    for location in locations:
        path = Path(location)
        if is_remote(location):
            found.append(location)
            continue
        if path.exists():
            roots.append(path if path.is_dir() and not band_folder(path) else path.parent)
            matches = list(_images_at(path))
        elif glob.has_magic(location):
            roots.append(next(parent for parent in path.parents if not glob.has_magic(str(parent))))
            hits = map(Path, sorted(glob.glob(location, recursive=True)))  # noqa: PTH207 (an absolute pattern)
            matches = [
                image
                for hit in hits
                if hit.is_dir() or hit.suffix.lower() in {*SUFFIXES, ".json"}
                for image in _images_at(hit)
            ]
        else:
            raise InputError(f"cannot read {location}: no such file or folder")
        if not matches:
            raise InputError(f"there are no images in {location} (looked for {', '.join(sorted(SUFFIXES))})")
        found += map(str, matches)
    root = os.path.commonpath(roots) if roots else ""
    images: dict[str, str] = {}
    for location in dict.fromkeys(found):
        id = without_secrets(location) if is_remote(location) else Path(location).relative_to(root).as_posix()
        id = id.encode(errors="backslashreplace").decode()  # A file name need not be valid Unicode; an id must.
        images[f"{id}#{len(images)}" if id in images else id] = location
    return images


def _images_at(path: Path) -> Iterator[Path]:
    if not path.is_dir() or band_folder(path):
        yield path
        return
    # A run's own maps are not imagery.
    if (path / "manifest.json").exists() and (path / "parts").is_dir():
        return
    for entry in sorted(path.iterdir()):
        if not entry.name.startswith((".", "__MACOSX")) and (entry.suffix.lower() in SUFFIXES or entry.is_dir()):
            yield from _images_at(entry)
