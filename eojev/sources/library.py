"""Many images that are each used whole, under renderings that they all share."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from d3_runtime import ImageError, content_digest
from eojev.core.digests import short_digest
from eojev.core.errors import RenderingError
from eojev.core.names import distinct_names
from eojev.core.progress import progress
from eojev.imagery.hf_datasets import DatasetImage
from eojev.imagery.locations import is_remote, side_files, suffix_of
from eojev.imagery.options import RenderOptions
from eojev.imagery.product import Product
from eojev.imagery.recipes import Group, decide_renderings, identify, kind_of
from eojev.imagery.scene import Scene
from eojev.sources.inputs import InMemory, Input, open_input
from eojev.sources.revisions import revisions_of

FILES_SAMPLED = 48  # for each file extension
LARGEST_DIGESTED_WHOLE = 4 * 2**20  # by `content_digest`


class ImageLibrary:
    def __init__(self, images: Sequence[Input], options: RenderOptions) -> None:
        self._options = options
        by_kind = _sample_by_kind(images, options)
        renderings = decide_renderings([Group(products, options) for products in by_kind.values()])
        self._renderings = dict(zip(by_kind, renderings, strict=True))
        self.sampled: list[Scene] = []
        self.examples: dict[str, Scene] = {}  # one of each kind
        names = distinct_names(Path(products[0].name).name for products in by_kind.values())
        for name, products, rendering in zip(names, by_kind.values(), renderings, strict=True):
            scenes = [Scene(product, rendering) for product in products]
            self.sampled += scenes
            self.examples[f"files like {name}" if len(images) > 1 else name] = scenes[0]

    def open(self, image: Input) -> Scene:
        product = identify(open_input(image), self._options)
        if rendering := self._renderings.get(kind_of(product)):
            return Scene(product, rendering)
        (rendering,) = decide_renderings([Group([product], self._options)])
        if rendering.curve == "stretch":
            raise RenderingError(f"{product.name} is stored unlike the other files; give --sensor or --range")
        return Scene(product, rendering)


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


def _sample_by_kind(images: Sequence[Input], options: RenderOptions) -> dict[Hashable, list[Product]]:
    by_kind = defaultdict(list)
    for image in _spread(images):
        try:
            product = open_input(image)
            product.bands[-1].sample()  # A file that breaks off must not stop the others from being measured.
        except ImageError:
            continue  # Its chip will say why.
        product = identify(product, options)
        by_kind[kind_of(product)].append(product)
    return by_kind


def _spread(images: Sequence[Input]) -> list[Input]:
    by_suffix: dict[str, list[Input]] = defaultdict(list)
    for image in images:
        by_suffix[suffix_of(image) if isinstance(image, str) else ""].append(image)
    picked = []
    for alike in by_suffix.values():
        places = np.linspace(0, len(alike) - 1, min(len(alike), FILES_SAMPLED)).round().astype(int)
        picked += [alike[at] for at in places]
    return picked
