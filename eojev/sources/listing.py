"""Folders, patterns, collections, data sets and time axes as lists of single images."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from d3_runtime import without_secrets
from eojev.core.archives import is_archive
from eojev.core.errors import InputError
from eojev.core.names import distinct_names
from eojev.imagery.band_files import band_folder
from eojev.imagery.discover import dates_in
from eojev.imagery.hf_datasets import images_in, is_dataset
from eojev.imagery.locations import IMAGE_SUFFIXES, NETCDF_SUFFIXES, is_remote, suffix_of
from eojev.imagery.stac import items_in_file
from eojev.sources.inputs import InMemory, Input


def list_images(inputs: Sequence[Input]) -> dict[str, Input]:
    """Every image by its id. That of a local file is its path below the folder that all the local inputs share."""
    roots: list[Path] = []
    found: list[Input] = []
    for given in inputs:
        if isinstance(given, InMemory) or is_remote(given):
            found.append(given)
        else:
            root, paths = _local_images(given)
            roots.append(root)
            found += map(str, paths)
    shared_root = os.path.commonpath(roots) if roots else ""
    images: dict[str, Input] = {}
    distinct = dict.fromkeys(found)
    for image in distinct:
        own_id = _id_of(image, shared_root)
        for id, single in _singles_in(image, own_id, is_alone=len(distinct) == 1):
            images[f"{id}#{len(images)}" if id in images else id] = single
    return images


def _singles_in(image: Input, id: str, *, is_alone: bool) -> list[tuple[str, Input]]:
    """Each with its id."""
    content = image.content if isinstance(image, InMemory) else image
    contents: Sequence[object]
    if is_dataset(content):
        contents = images_in(content)
        names = list(map(str, range(len(contents))))
    elif dates := dates_in(content):
        contents, names = dates, [product.name for product in dates]
    elif isinstance(image, str) and suffix_of(image) == ".json" and (items := items_in_file(Path(image))):
        contents, names = items, [item.id for item in items]
    else:
        return [(id, image)]
    ids = [name if is_alone else f"{id}/{name}" for name in distinct_names(names)]
    return [(own_id, InMemory(own_id, each)) for own_id, each in zip(ids, contents, strict=True)]


def _id_of(image: Input, root: str) -> str:
    if isinstance(image, InMemory):
        return image.name
    id = without_secrets(image) if is_remote(image) else Path(image).relative_to(root).as_posix()
    return id.encode(errors="backslashreplace").decode()  # A file name need not be valid Unicode; an id must.


def _local_images(location: str) -> tuple[Path, list[Path]]:
    """The folder that a path or a pattern starts from, and its images."""
    path = Path(location)
    if path.exists():
        root = path.parent if _is_one_image(path) else path
        # Beside other images, archives are mostly the downloads that those came from.
        images = list(_images_at(path)) or sorted(filter(_is_packed, path.glob("[!.]*")))
    elif glob.has_magic(location):
        root = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
        images = []
        for hit in map(Path, sorted(glob.glob(location, recursive=True))):  # noqa: PTH207 (an absolute pattern)
            if hit.is_dir() or _is_packed(hit) or hit.suffix.lower() in {*IMAGE_SUFFIXES, ".json"}:
                images += _images_at(hit)
    else:
        raise InputError(f"cannot read {location}: no such file or folder")
    if not images:
        raise InputError(f"there are no images in {location} (looked for {', '.join(sorted(IMAGE_SUFFIXES))})")
    return root, images


def _is_one_image(path: Path) -> bool:
    return not path.is_dir() or band_folder(path) is not None


def _images_at(path: Path) -> Iterator[Path]:
    if _is_one_image(path):
        yield path
        return
    if (path / "manifest.json").exists() and (path / "parts").is_dir():
        return  # A run's own maps are not imagery.
    entries = [entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "__MACOSX"))]
    for entry in entries:
        if entry.suffix.lower() in IMAGE_SUFFIXES or entry.is_dir():
            yield from _images_at(entry)


def _is_packed(path: Path) -> bool:
    return is_archive(path) or path.suffix.lower() in NETCDF_SUFFIXES
