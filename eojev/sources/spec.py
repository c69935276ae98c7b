"""Everything that says which chips a run covers. Small, and enough to open the source again."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeAlias, TypeVar

import pystac
from odc.geo.geobox import GeoBox
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from d3_runtime import without_secrets
from eojev.core.errors import InputError, validating_input
from eojev.imagery.cube_axes import is_cube, time_axis
from eojev.imagery.discover import dates_in
from eojev.imagery.grids import pixel_metres
from eojev.imagery.locations import IMAGE_SUFFIXES, is_remote
from eojev.imagery.options import BandsLike, RangeLike, RenderOptions
from eojev.imagery.stac import has_remote_assets
from eojev.sources.inputs import InMemory, Input, SourceLike, absolute, parse_inputs
from eojev.sources.vector_objects import AreaLike, VectorsLike, area_within, numbers_in

ALL_VIEWS = ""

T = TypeVar("T")
ByView: TypeAlias = T | Mapping[str, T] | None  # one value for all sources, or one for each that is named
LengthLike: TypeAlias = int | str  # pixels, or metres as in "640m"


class Length(NamedTuple):
    amount: float
    in_metres: bool

    def __str__(self) -> str:
        return f"{self.amount:g}m" if self.in_metres else f"{self.amount:g}"

    def pixels(self, grid: GeoBox) -> tuple[int, int]:
        """Across and down. These differ for metres on a grid in degrees."""
        if not self.in_metres:
            return int(self.amount), int(self.amount)
        size = pixel_metres(grid)
        if size is None:
            raise InputError(f"{self} is in metres, but the imagery has no CRS; give the size in pixels")
        return round(self.amount / size[0]), round(self.amount / size[1])


def parse_length(given: LengthLike) -> Length:
    text = str(given).strip().lower()
    if pixels := re.fullmatch(r"(\d+)\s*(px)?", text):
        return Length(int(pixels[1]), in_metres=False)
    if metres := re.fullmatch(r"(\d*\.?\d+)\s*(k?m)", text):
        unit = 1000 if metres[2] == "km" else 1
        return Length(float(metres[1]) * unit, in_metres=True)
    raise InputError(f"{given!r} is neither pixels, such as 64, nor metres, such as 640m")


def _typed_or_stored(given: Any) -> Any:
    return given if given is None or isinstance(given, list | tuple) else parse_length(given)


OptionalLength = Annotated[Length | None, BeforeValidator(_typed_or_stored)]
Share = Annotated[float, Field(ge=0, le=1)]


class SourceSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    inputs: tuple[Input, ...]
    names: tuple[str, ...] = ()  # one for each input, if they are views of the same ground. Several may share one.
    tile: OptionalLength = None
    stride: OptionalLength = None
    margin: OptionalLength = None
    footprints: Input | None = None  # what users give as `features`
    aoi: Input | None = None
    pairs: bool | None = None  # None leaves it to the task.
    aligns_dates: bool = False  # Only a stored run that began so keeps each date on a grid of its own.
    min_valid: Share = 0.0
    max_cloud: Share | None = None
    render: dict[str, RenderOptions] = {}  # by view name
    pads_with_black: bool = Field(False, exclude=True)  # only for a stored training that began so

    @classmethod
    def parse(
        cls,
        source: SourceLike,
        *,
        tile: LengthLike | None = None,
        stride: LengthLike | None = None,
        features: VectorsLike | None = None,
        margin: LengthLike | None = None,
        aoi: AreaLike | None = None,
        pairs: bool | None = None,
        min_valid: float | None = None,
        max_cloud: float | None = None,
        sensor: ByView[str] = None,
        bands: ByView[BandsLike] = None,
        scale: ByView[float] = None,
        offset: ByView[float] = None,
        range: ByView[RangeLike] = None,
    ) -> "SourceSpec":
        """From the arguments of `eojev.run`."""
        names, inputs = parse_inputs(source)
        rendering = {"sensor": sensor, "bands": bands, "scale": scale, "offset": offset, "range": range}
        fields = {
            "inputs": inputs,
            "names": names,
            "tile": tile,
            "stride": stride,
            "margin": margin,
            "footprints": _as_input(features, "`features`"),
            "aoi": _as_input(_with_bounds_as_a_shape(aoi), "the area of interest"),
            "pairs": pairs,
            "aligns_dates": True,
            "min_valid": min_valid or 0.0,
            "max_cloud": max_cloud,
            "render": _render_by_view(rendering, names),
        }
        with validating_input():
            return cls.model_validate(fields)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.stride and (self.footprints or not self.tile):
            raise ValueError("--stride goes with --tile, and not with --features")
        if self.margin and not self.footprints:
            raise ValueError("--margin goes with --features")
        if self.aoi and not self.cuts_chips:
            raise ValueError("--aoi goes with --tile or --features")
        if self.pairs and self.names:
            raise ValueError("--pairs takes the dates of unnamed sources. Named ones are seen together already")
        return self

    @property
    def distinct_names(self) -> list[str]:
        return list(dict.fromkeys(self.names))

    @property
    def objects(self) -> list[Any]:
        """The inputs that are in memory."""
        return [each.content for each in self.inputs if isinstance(each, InMemory)]

    @property
    def is_a_time_axis(self) -> bool:
        """Whether its one input is a cube or a NetCDF file that has one."""
        if len(self.inputs) != 1:
            return False
        return any(is_cube(each) and time_axis(each) for each in self.objects) or any(map(dates_in, self.locations))

    @property
    def cuts_chips(self) -> bool:
        return bool(self.tile or self.footprints)

    @property
    def locations(self) -> list[str]:
        """The inputs that are paths or URLs."""
        return [each for each in self.inputs if isinstance(each, str)]

    @property
    def is_remote(self) -> bool:
        items = [each for each in self.objects if isinstance(each, pystac.Item)]
        return any(map(is_remote, self.locations)) or any(map(has_remote_assets, items))

    def with_inputs(self, source: SourceLike) -> "SourceSpec":
        """The same options for other imagery."""
        names, inputs = parse_inputs(source)
        return self.model_copy(update={"inputs": inputs, "names": names})

    def for_storage(self) -> "SourceSpec":
        """With no access token, and nothing of what is in memory but its name."""
        footprints = self.footprints and _for_storage(self.footprints)
        aoi = self.aoi and _for_storage(self.aoi)
        inputs = tuple(map(_for_storage, self.inputs))
        return self.model_copy(update={"inputs": inputs, "footprints": footprints, "aoi": aoi})

    def refuse_to_overwrite(self, path: Path) -> None:
        """An output must not replace a source's file, or an image in a source's folder."""
        target = path.resolve()
        if not target.exists():
            return
        is_image = target.suffix.lower() in IMAGE_SUFFIXES
        vector_files = [each for each in (self.footprints, self.aoi) if isinstance(each, str)]
        for location in (*self.locations, *vector_files):
            without_layer = location if Path(location).exists() else location.partition("#")[0]
            source = Path(without_layer).resolve()
            is_among_its_images = is_image and (target.is_relative_to(source) or target.match(location))
            if target == source or is_among_its_images:
                raise InputError(f"{path} is part of the source; write to another file")


def _as_input(geometry: object, name: str) -> Input | None:
    if isinstance(geometry, str | os.PathLike):
        return absolute(geometry) if geometry else None
    return None if geometry is None else InMemory(name, geometry)


def _with_bounds_as_a_shape(area: object) -> object:
    bounds = numbers_in(area)
    return area_within(bounds) if bounds else area


def _for_storage(given: Input) -> Input:
    return without_secrets(given) if isinstance(given, str) else InMemory(given.name)


def _render_by_view(options: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, RenderOptions]:
    by_view: dict[str, dict[str, Any]] = {}
    for option, given in options.items():
        if given is None:
            continue
        values = given if isinstance(given, Mapping) else {ALL_VIEWS: given}
        for view, value in values.items():
            if view != ALL_VIEWS and view not in names:
                raise InputError(f"--{option} names {view!r}, but no source is called that")
            by_view.setdefault(view, {})[option] = value
    return {view: RenderOptions.parse(given) for view, given in by_view.items()}
