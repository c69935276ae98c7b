"""Many images that are each used whole, under renderings that they all share."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from d3_runtime import ImageError
from eojev.core.errors import RenderingError
from eojev.core.names import distinct_names
from eojev.imagery.locations import suffix_of
from eojev.imagery.options import RenderOptions
from eojev.imagery.product import Product
from eojev.imagery.recipes import Group, decide_renderings, identify, kind_of
from eojev.imagery.scene import Scene
from eojev.sources.inputs import Input, open_input

FILES_SAMPLED = 48  # for each file extension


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
