"""Many image files that are each used whole, under renderings that they all share."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from d3_runtime import ImageError, content_digest
from eojev.errors import RenderingError
from eojev.imagery.discover import open_product
from eojev.imagery.product import Product
from eojev.imagery.recipes import decide_renderings, kind_of
from eojev.imagery.rendering import RenderOptions
from eojev.imagery.scene import Scene
from eojev.imagery.storage import is_remote, suffix_of
from eojev.progress import progress
from eojev.table import distinct_names

FILES_SAMPLED = 48  # for each file extension


class ImageLibrary:
    def __init__(self, locations: Sequence[str], options: RenderOptions) -> None:
        self._options = options
        by_kind: dict[Hashable, list[Product]] = defaultdict(list)
        for location in _spread(locations):
            try:
                product = open_product(location)
                # A file that breaks off must not stop the others from being measured.
                for band in product.bands[-1:]:
                    band.raster.sample(band.index, band.raster.grid)
            except ImageError:
                continue  # Its chip will say why.
            by_kind[kind_of(product)].append(product)
        renderings = decide_renderings([(products, options) for products in by_kind.values()])
        self._renderings = dict(zip(by_kind, renderings, strict=True))
        self.sampled = [Scene(each, self._renderings[kind]) for kind, products in by_kind.items() for each in products]
        names = [Path(products[0].name).name for products in by_kind.values()]
        self.examples = {
            f"files like {name}" if len(locations) > 1 else name: Scene(products[0], rendering)
            for name, products, rendering in zip(distinct_names(names), by_kind.values(), renderings, strict=True)
        }

    def open(self, location: str) -> Scene:
        product = open_product(location)
        rendering = self._renderings.get(kind_of(product))
        if rendering is None:
            (rendering,) = decide_renderings([([product], self._options)])
            if rendering.curve == "stretch":
                raise RenderingError(f"{product.name} is stored unlike the other files; give --sensor or --range")
        return Scene(product, rendering)


def digests_of(chips: Sequence[Sequence[str]]) -> list[str]:
    """For each chip, a digest of the content of its files."""
    digest = functools.cache(_digest)
    return ["".join(map(digest, locations)) for locations in progress(chips, "Checking files", delay=2)]


def _digest(location: str) -> str:
    if is_remote(location):
        return "remote"
    path = Path(location)
    try:
        return "".join(
            content_digest(file) for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()
        )
    except OSError:
        return "unreadable"


def _spread(locations: Sequence[str]) -> list[str]:
    by_suffix = defaultdict(list)
    for location in locations:
        by_suffix[suffix_of(location)].append(location)
    return [
        alike[at]
        for alike in by_suffix.values()
        for at in np.linspace(0, len(alike) - 1, min(len(alike), FILES_SAMPLED)).round().astype(int)
    ]
