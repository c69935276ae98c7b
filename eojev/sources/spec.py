"""Everything that says which chips a run covers. Small, and enough to open the source again."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from d3_runtime import explain, without_secrets
from eojev.errors import InputError
from eojev.imagery.grid import Grid
from eojev.imagery.rendering import RenderOptions
from eojev.imagery.storage import PICTURE_SUFFIXES, RASTER_SUFFIXES, is_remote
from eojev.imagery.whole import render_options

ALL_VIEWS = ""
LARGEST_CHIP = 4096
_NAMED = re.compile(r"([^\W\d][\w-]*)=(.+)", re.DOTALL)


class Length(NamedTuple):
    amount: float
    in_metres: bool

    def __str__(self) -> str:
        return f"{self.amount:g}{'m' if self.in_metres else ''}"

    def pixels(self, grid: Grid) -> tuple[int, int]:
        """Across and down. These differ for metres on a grid in degrees."""
        if not self.in_metres:
            return int(self.amount), int(self.amount)
        if (size := grid.pixel_metres()) is None:
            raise InputError(f"{self} is in metres, but the imagery has no CRS; give the size in pixels")
        return round(self.amount / size[0]), round(self.amount / size[1])


def _length(given: Any) -> Any:
    if given is None or isinstance(given, list | tuple):
        return given
    match = re.fullmatch(r"(\d+)\s*(?:px)?|(\d*\.?\d+)\s*(k?m)", str(given).strip().lower())
    if not match:
        raise ValueError(f"{given!r} is neither pixels, such as 64, nor metres, such as 640m")
    return (
        Length(int(match[1]), False) if match[1] else Length(float(match[2]) * (1000 if match[3] == "km" else 1), True)
    )


OptionalLength = Annotated[Length | None, BeforeValidator(_length)]
Share = Annotated[float, Field(ge=0, le=1)]


class SourceSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    locations: tuple[str, ...]
    names: tuple[str, ...] = ()  # one for each location, if they are views of the same ground
    tile: OptionalLength = None
    stride: OptionalLength = None
    margin: OptionalLength = None
    features: str | None = None
    aoi: str | None = None
    min_valid: Share = 0.0
    max_cloud: Share | None = None
    render: dict[str, RenderOptions] = {}  # by view name

    @classmethod
    def parse(cls, source: Any, **options: Any) -> "SourceSpec":
        """`source` is a location, a list of them (`NAME=location` for views), or a dict of views."""
        names, locations = _split_names(source)
        render: dict[str, dict[str, Any]] = {}
        for key in RenderOptions.model_fields:
            for view, value in _by_view(options.pop(key, None)).items():
                if view != ALL_VIEWS and view not in names:
                    raise InputError(f"--{key} names {view!r}, but no source is called that")
                render.setdefault(view, {})[key] = value
        for key in ("features", "aoi"):
            options[key] = options.get(key) and _absolute(options[key])
        try:
            return cls(
                locations=tuple(map(_absolute, locations)),
                names=tuple(names),
                render={view: render_options(**given) for view, given in render.items()},
                **{key: value for key, value in options.items() if value is not None},
            )
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.stride and (self.features or not self.tile):
            raise ValueError("--stride goes with --tile, and not with --features")
        if self.margin and not self.features:
            raise ValueError("--margin goes with --features")
        if self.aoi and not (self.tile or self.features):
            raise ValueError("--aoi goes with --tile or --features")
        return self

    @property
    def is_remote(self) -> bool:
        return any(map(is_remote, self.locations))

    def refuse_to_overwrite(self, path: Path, unless_in: Path | None = None) -> None:
        """An output must not replace a source's file, or an image in a source's folder."""
        target = path.resolve()
        is_image = target.suffix.lower() in PICTURE_SUFFIXES | RASTER_SUFFIXES
        if not target.exists() or (unless_in and target.is_relative_to(unless_in.resolve())):
            return
        for location in filter(None, (*self.locations, self.features, self.aoi)):
            source = Path(location if Path(location).exists() else location.partition("#")[0]).resolve()
            if target == source or (is_image and (target.is_relative_to(source) or target.match(location))):
                raise InputError(f"{path} is part of the source; write to another file")

    def without_secrets(self) -> "SourceSpec":
        files = {
            key: value and without_secrets(value) for key, value in (("features", self.features), ("aoi", self.aoi))
        }
        return self.model_copy(update={"locations": tuple(map(without_secrets, self.locations)), **files})


def _split_names(source: Any) -> tuple[list[str], list[str]]:
    if isinstance(source, Mapping):
        return list(map(str, source)), list(map(os.fspath, source.values()))
    given = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(given, Sequence) or not all(isinstance(each, str | os.PathLike) for each in given):
        raise InputError("a source is a path or URL, a list of them, or a dict such as {'pre': ..., 'post': ...}")
    texts = [os.fspath(each) for each in given]
    # A folder may well be called year=2024.
    named = [match for text in texts if (match := _NAMED.fullmatch(text)) and not os.path.exists(text)]  # noqa: PTH110 (a long URL must not raise)
    if not named:
        return [], texts
    if len(named) < len(texts) or len({match[1] for match in named}) < len(named):
        raise InputError("name every source differently (pre=a.tif post=b.tif), or name none")
    return [match[1] for match in named], [match[2] for match in named]


def _by_view(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    return {} if given is None else {ALL_VIEWS: given}


def _absolute(location: Any) -> str:
    text = os.fspath(location)
    return text if is_remote(text) or text.startswith("data:") else os.path.abspath(Path(text).expanduser())  # noqa: PTH100 (keeps symlinks)
