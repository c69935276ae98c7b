"""What a user can ask of a rendering."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from d3_runtime import unknown_name
from eojev.core.errors import validating_input
from eojev.imagery.band_names import POLARISATIONS, band_name
from eojev.imagery.sensors import ANY_RADAR, SENSORS, Sensor, choose_sensor, sensor_named

BandsLike = Sequence[str | int] | str
RangeLike = tuple[float, float] | str


def _listed(given: Any) -> Any:
    if isinstance(given, str | int):
        given = str(given).split(",")
    return [str(item).strip() for item in given] if isinstance(given, list | tuple) else given


Listed = BeforeValidator(_listed)


class _Written(BaseModel):
    model_config = ConfigDict(frozen=True)

    @classmethod
    def parse(cls, given: Any) -> Self:
        """From a mapping that a user wrote."""
        with validating_input():
            return cls.model_validate(given)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(unknown_name("key", key, cls.model_fields))
        return given


class OwnSensor(_Written):
    """A row that a task adds to the table of sensors."""

    name: str = Field(min_length=1, max_length=60)
    bands: Annotated[tuple[str, ...], Listed] = ()  # in the order of a stack that does not name its own
    scale: PositiveFloat | None = None  # reflectance = (stored + offset) * scale. Without one, it is stretched.
    offset: FiniteFloat = 0.0

    @field_validator("name")
    @classmethod
    def _is_new(cls, name: str) -> str:
        if name in SENSORS:
            raise ValueError(f"{name} is a known sensor; give your own another name")
        return name

    def as_row(self) -> Sensor:
        bands = tuple(map(band_name, self.bands))
        stacks = {len(bands): bands}
        if set(bands) & set(POLARISATIONS):
            return Sensor(self.name, self.name, "radar", stacks=stacks, scale=self.scale or 1.0, offset=self.offset)
        if self.scale:
            return Sensor(self.name, self.name, "reflectance", stacks=stacks, scale=self.scale, offset=self.offset)
        return Sensor(self.name, self.name, "uncalibrated", stacks=stacks)


class RenderOptions(_Written):
    """A task's `render` section, or the same from a command line. What is left out is found from the imagery."""

    sensor: str | OwnSensor | None = None
    bands: Annotated[tuple[str, ...] | None, Listed] = None  # names, or numbers from 1
    scale: PositiveFloat | None = None  # value = (stored + offset) * scale
    offset: FiniteFloat | None = None
    range: Annotated[tuple[FiniteFloat, FiniteFloat] | None, Listed] = None  # shown as black and as full brightness

    @field_validator("sensor", mode="before")
    @classmethod
    def _known_sensor(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return OwnSensor.parse(given)
        if given is None or given == ANY_RADAR or isinstance(given, OwnSensor):
            return given
        return sensor_named(str(given)).name

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.bands is not None and not 1 <= len(self.bands) <= 3:
            raise ValueError("bands are three for red, green and blue, one for grey, or two for radar")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("a range goes from low to high")
        likely_scale = self.scale or (1e-4 if self.sensor else 1)
        if self.offset and abs(self.offset) < 1 and likely_scale < 0.01:
            raise ValueError("offset is in stored units: value = (stored + offset) * scale, so Sentinel-2's is -1000")
        return self

    def overridden_by(self, other: "RenderOptions | None") -> "RenderOptions":
        given = {name: value for name, value in other or () if value is not None}
        return self.model_copy(update=given)

    def sensor_given(self, recognised: Sensor | None) -> Sensor | None:
        """The sensor to go by, for a product whose metadata points to `recognised`."""
        if isinstance(self.sensor, OwnSensor):
            return self.sensor.as_row()
        return choose_sensor(self.sensor, recognised)
