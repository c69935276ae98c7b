"""Where a source's imagery is: at a path or a URL, or in memory."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeGuard

import numpy as np
import pystac
from PIL import Image
from pydantic import Field

from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.core.names import distinct_names
from eojev.core.optional import is_instance
from eojev.imagery.cube_axes import Cube, is_cube
from eojev.imagery.cube_files import file_behind
from eojev.imagery.discover import open_product
from eojev.imagery.hf_datasets import is_dataset
from eojev.imagery.locations import is_remote
from eojev.imagery.product import Product
from eojev.imagery.raster import Raster
from eojev.imagery.stac import items_in
from eojev.imagery.whole import SeveralImages

InputLike: TypeAlias = PathLike | np.ndarray | Image.Image | pystac.Item | Raster | Cube | SeveralImages
SourceLike: TypeAlias = InputLike | Iterable[InputLike] | Mapping[str, InputLike]

_NAMED = re.compile(r"([^\W\d][\w-]*)=(.+)", re.DOTALL)


@dataclass(frozen=True)
class InMemory:
    """Imagery or geometry that has no location. A manifest keeps only its name."""

    name: str
    content: Annotated[Any, Field(exclude=True)] = field(default=None, compare=False, repr=False)


Input = str | InMemory


def parse_inputs(source: SourceLike) -> tuple[tuple[str, ...], tuple[Input, ...]]:
    """The name of each input's view, if they are named, and the inputs."""
    if isinstance(source, Mapping) and not (is_cube(source) or is_dataset(source)):
        named = [(str(name), each) for name, given in source.items() for each in _flattened(given)]
        return tuple(name for name, _ in named), _as_inputs([each for _, each in named])
    given = _flattened(source)
    matches = [match for match in map(_as_named, given) if match]
    if not matches:
        return (), _as_inputs(given)
    names = tuple(match[1] for match in matches)
    if len(set(names)) < len(given):
        raise InputError("name every source differently (pre=a.tif post=b.tif), or name none")
    return names, _as_inputs([match[2] for match in matches])


def open_input(given: Input) -> Product:
    if isinstance(given, str):
        return open_product(given)
    if given.content is None:
        raise InputError(f"the run's imagery ({given.name}) was in memory; give it again as the source")
    return replace(open_product(given.content), name=given.name)


def absolute(location: PathLike) -> str:
    text = os.fspath(location)
    if is_remote(text) or text.startswith("data:"):
        return text
    return os.path.abspath(Path(text).expanduser())  # noqa: PTH100 (keeps symlinks)


def _flattened(given: Any) -> list[Any]:
    if isinstance(given, Sequence | Iterator) and not isinstance(given, str | bytes):
        return [inner for each in given for inner in items_in(each) or [each]]
    return items_in(given) or [given]


def _as_named(given: object) -> re.Match[str] | None:
    # A folder may well be called year=2024.
    if not isinstance(given, str | os.PathLike) or os.path.exists(given):  # noqa: PTH110 (a long URL must not raise)
        return None
    return _NAMED.fullmatch(os.fspath(given))


def _as_inputs(given: Sequence[object]) -> tuple[Input, ...]:
    names = distinct_names(_name_of(each, number) for number, each in enumerate(given) if not _is_location(each))
    unused_names = iter(names)
    return tuple(absolute(each) if _is_location(each) else InMemory(next(unused_names), each) for each in given)


def _is_location(given: object) -> TypeGuard[PathLike]:
    return isinstance(given, str | os.PathLike)


def _name_of(image: object, number: int) -> str:
    if is_cube(image):
        return file_behind(image) or f"array {number}"
    if is_dataset(image):
        return "data set"
    match image:
        case pystac.Item():
            return image.id
        case Raster():
            return image.name
        case np.ndarray() | Image.Image():
            return str(number)
    if is_instance(image, "torch", "Tensor") or is_instance(image, "xarray", "DataArray"):
        return str(number)
    raise InputError(
        "a source is a path, a URL, an array, a PIL image, an xarray DataArray or Dataset, "
        "a pystac item or collection, a Hugging Face data set, a list of them, "
        f"or a dict such as {{'pre': ..., 'post': ...}}, and not {type(image).__name__}"
    )
