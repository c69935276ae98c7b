"""Questions as a task file writes them. The engine checks the wording and the criteria."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    NonNegativeInt,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    model_validator,
)

from d3_runtime import MAX_OPTIONS, unknown_name
from eojev.tasks.quantity import Quantity

TYPES = ("choice", "noul", "score", "number")


def _or_say(message: str) -> WrapValidator:
    """Replaces pydantic's own words, which speak of Python's types."""

    def validate(given: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(given)
        except ValidationError:
            raise ValueError(f"{message}, not {given!r}") from None

    return WrapValidator(validate)


Earlier = Annotated[list[str] | str | None, _or_say("must be a list of the ids of other questions")]
Codes = Annotated[dict[NonNegativeInt, Any] | None, _or_say("must map whole numbers to options, as in {40: cropland}")]
Numbers = Annotated[list[FiniteFloat] | None, _or_say("must be a list of finite numbers")]
Ignored = Annotated[list[FiniteFloat] | FiniteFloat | None, _or_say("must be a list of numbers, such as [0, 255]")]


class _Written(BaseModel):
    instructions: Any = None
    after: Earlier = None
    ignore: Ignored = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(unknown_name("key", key, cls.model_fields))
        return given

    def task_fields(self) -> dict[str, Any]:
        """What a `TaskQuestion` has beyond the engine's question."""
        names = [self.after] if isinstance(self.after, str) else self.after or []
        ignored = [self.ignore] if isinstance(self.ignore, float) else self.ignore or []
        return {"after": tuple(dict.fromkeys(names)), "ignore": tuple(ignored)}


class WrittenOptions(_Written):
    type: Literal["choice", "noul", "score"]
    criteria: Any = None
    codes: Codes = None

    def for_the_engine(self) -> dict[str, Any]:
        criteria = self.criteria
        if self.type == "choice" and criteria is None and self.codes:
            criteria = list(dict.fromkeys(map(str, self.codes.values())))
        return {"type": self.type, "instructions": self.instructions, "criteria": criteria}

    def task_fields(self) -> dict[str, Any]:
        codes = tuple((code, str(option)) for code, option in (self.codes or {}).items())
        return super().task_fields() | {"codes": codes}


class WrittenNumber(_Written):
    type: Literal["number"]
    unit: Any = None
    edges: Numbers = None
    counts: Numbers = None
    overflow: bool = False

    @model_validator(mode="after")
    def _makes_options(self) -> Self:
        if (self.edges is None) == (self.counts is None):
            raise ValueError("a number needs either edges, such as [0, 10, 50, 200], or counts, such as [0, 10]")
        for low, high in pairwise(self.edges or self.counts or ()):
            if low >= high:
                raise ValueError(f"the numbers must rise, but {high:g} comes after {low:g}")
        if self.edges is not None and len(self.edges) < 3:
            raise ValueError("edges needs three numbers or more, to make two ranges")
        if self.overflow and self.counts is None:
            raise ValueError("overflow goes with counts")
        if self.counts is not None:
            are_two_whole_numbers = len(self.counts) == 2 and all(map(float.is_integer, self.counts))
            if not are_two_whole_numbers or self.counts[1] - self.counts[0] + self.overflow >= MAX_OPTIONS:
                raise ValueError(f"counts is the lowest and the highest whole number, under {MAX_OPTIONS} apart")
        return self

    @property
    def quantity(self) -> Quantity:
        unit = str(self.unit or "").strip()
        if self.counts:
            lowest, highest = map(int, self.counts)
            counts = range(lowest, highest + 1 + self.overflow)
            return Quantity(unit, tuple(map(float, counts)), is_count=True, overflows=self.overflow)
        return Quantity(unit, tuple(self.edges or ()))

    def for_the_engine(self) -> dict[str, Any]:
        return {"type": "choice", "instructions": self.instructions, "criteria": self.quantity.options()}

    def task_fields(self) -> dict[str, Any]:
        return super().task_fields() | {"number": self.quantity}


def _with_known_type(given: Mapping[str, Any]) -> dict[str, Any]:
    if given.get("type") is None:
        raise ValueError(f"needs a type: {', '.join(TYPES)}")
    if given["type"] not in TYPES:
        raise ValueError(unknown_name("type", given["type"], TYPES))
    return dict(given)


WRITTEN_QUESTION: TypeAdapter[WrittenOptions | WrittenNumber] = TypeAdapter(
    Annotated[WrittenOptions | WrittenNumber, Field(discriminator="type"), BeforeValidator(_with_known_type)]
)
