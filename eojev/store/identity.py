"""Which model gave the answers, and in what arithmetic."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from d3_runtime import Arithmetic, DecisionModel, Tap
from eojev.core.differences import changes
from eojev.core.features import FeatureSpec

# What a run, head or policy was computed in if it does not say: the defaults of 0.1.0, which wrote no record.
UNRECORDED_DTYPES = {"cpu": "float32", "cuda": "bfloat16"}


class ModelIdentity(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    fingerprint: str
    arithmetic: Arithmetic | None = None
    joint_questions: bool = False
    location: str | None = None  # its Hub id or folder, to load it again

    @classmethod
    def of(cls, model: DecisionModel) -> "ModelIdentity":
        return cls(
            name=model.name,
            fingerprint=model.fingerprint,
            arithmetic=model.arithmetic,
            joint_questions=model.joint_questions,
            location=model.location,
        )

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint})"


class EncoderIdentity(ModelIdentity):
    tap: Tap

    @property
    def spec(self) -> FeatureSpec:
        return FeatureSpec("fast", encoder=self.fingerprint, **asdict(self.tap))


class Models(NamedTuple):
    """All that compute for one run."""

    model: ModelIdentity | None = None
    encoder: EncoderIdentity | None = None
    escalation: ModelIdentity | None = None


def load_options(recorded: Arithmetic | None) -> dict[str, Any]:
    """What makes `load` compute as a run, a head or a policy did."""
    return asdict(recorded) if recorded else {"dtype": UNRECORDED_DTYPES, "quantize": None}


def model_changes(before: ModelIdentity | None, after: ModelIdentity | None) -> Iterator[str]:
    if before and after and before.fingerprint != after.fingerprint:
        yield f"the model was {before} and is now {after}"


def arithmetic_changes(before: ModelIdentity | None, after: ModelIdentity | None) -> Iterator[str]:
    if before is None or after is None or after.arithmetic is None:
        return
    if before.arithmetic:
        yield from changes("the arithmetic", before.arithmetic, after.arithmetic)
    else:  # Its dtype may have been any, but nothing was quantised before records were kept.
        yield from changes("--quantize", None, after.arithmetic.quantize)


def encoder_changes(before: EncoderIdentity | None, after: EncoderIdentity | None) -> Iterator[str]:
    if before is None or after is None:
        return
    if before.fingerprint != after.fingerprint:
        yield f"the encoder was {before} and is now {after}"
    yield from changes("the encoder's arithmetic", before.arithmetic, after.arithmetic)
