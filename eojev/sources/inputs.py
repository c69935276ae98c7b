"""Where a source's imagery is: at a path or a URL, or in memory."""

import os
import re
from collections.abc import Mapping, Sequence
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
from eojev.imagery.discover import open_product
from eojev.imagery.locations import is_remote
from eojev.imagery.product import Product
from eojev.imagery.raster import Raster

InputLike: TypeAlias = PathLike | np.ndarray | Image.Image | pystac.Item | Raster
SourceLike: TypeAlias = InputLike | Sequence[InputLike] | Mapping[str, InputLike]

_NAMED = re.compile(r"([^\W\d][\w-]*)=(.+)", re.DOTALL)


@dataclass(frozen=True)
class InMemory:
    """Imagery that has no location. A manifest keeps only its name."""

    name: str
    image: Annotated[Any, Field(exclude=True)] = field(default=None, compare=False, repr=False)


Input = str | InMemory


def parse_inputs(source: SourceLike) -> tuple[tuple[str, ...], tuple[Input, ...]]:
    """The names of the views, if the inputs are named, and the inputs."""
    if isinstance(source, Mapping):
        return tuple(map(str, source)), _as_inputs(list(source.values()))
    is_list = isinstance(source, Sequence) and not isinstance(source, str | bytes)
    given: list[Any] = list(source) if is_list else [source]  # type: ignore[arg-type]
    named = [match for match in map(_as_named, given) if match]
    if not named:
        return (), _as_inputs(given)
    names = tuple(match[1] for match in named)
    if len(set(names)) < len(given):
        raise InputError("name every source differently (pre=a.tif post=b.tif), or name none")
    return names, _as_inputs([match[2] for match in named])


def open_input(given: Input) -> Product:
    if isinstance(given, str):
        return open_product(given)
    if given.image is None:
        raise InputError(f"the run's imagery ({given.name}) was in memory; give it again as the source")
    return replace(open_product(given.image), name=given.name)


def absolute(location: PathLike) -> str:
    text = os.fspath(location)
    if is_remote(text) or text.startswith("data:"):
        return text
    return os.path.abspath(Path(text).expanduser())  # noqa: PTH100 (keeps symlinks)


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
    match image:
        case pystac.Item():
            return image.id
        case Raster():
            return image.name
        case np.ndarray() | Image.Image():
            return str(number)
    raise InputError(
        "a source is a path, a URL, a NumPy array, a PIL image or a pystac item, a list of them, "
        f"or a dict such as {{'pre': ..., 'post': ...}}, and not {type(image).__name__}"
    )
