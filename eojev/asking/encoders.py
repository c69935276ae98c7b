"""The vision encoder of a fast pass, which gives features with no decision model loaded."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

import d3_runtime
from d3_runtime import ImageEncoder, Tap
from eojev.asking.models import Device, DType, full_name, is_server, located
from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead
from eojev.store.identity import EncoderIdentity, load_options

log = logging.getLogger(__name__)

DEFAULT_ENCODER = "facebook/dinov2-small"
CHIPS_MEASURED = 15


@dataclass(frozen=True)
class Encoder:
    network: ImageEncoder
    identity: EncoderIdentity
    batch_size: int

    def encoded(self, chips: Sequence[Chip]) -> list[Chip]:
        found = self.network.image_features([chip.pictures for chip in chips])
        spec = self.identity.spec
        return [
            chip.with_features({spec: own["fast"]}) if own else chip for chip, own in zip(chips, found, strict=True)
        ]


@dataclass(frozen=True)
class EncoderChoice:
    """A loader that can be changed, and sent to other processes."""

    name: str
    device: Device = None
    dtype: DType = None
    picture_side: int = 0  # decides the layers and the input size, unless they are recorded
    taps: Mapping[str, Tap] | None = None

    @classmethod
    def of(cls, name: PathLike, device: Device = None, dtype: DType = None) -> "EncoderChoice":
        if is_server(name):
            raise InputError("an encoder is a Hub id or a folder; a server gives answers only")
        return cls(located(name), device, None if dtype == "auto" else dtype)

    def following(self, recorded: EncoderIdentity) -> "EncoderChoice":
        """With the recorded layers and input size and, unless it was given a dtype, in the recorded one."""
        dtype = self.dtype or load_options(recorded.arithmetic)["dtype"]
        return replace(self, dtype=dtype, taps={recorded.fingerprint: recorded.tap})

    def __call__(self) -> Encoder:
        log.info("Loading the encoder %s...", self.name)
        network = d3_runtime.load_encoder(
            full_name(self.name), picture_side=self.picture_side, taps=self.taps, device=self.device, dtype=self.dtype
        )
        identity = EncoderIdentity(
            name=network.name,
            fingerprint=network.fingerprint,
            arithmetic=network.arithmetic,
            location=network.location,
            tap=network.tap,
        )
        return Encoder(network, identity, network.batch_size)


def recorded_choice(
    recorded: EncoderIdentity, given: PathLike | None = None, device: Device = None, dtype: DType = None
) -> EncoderChoice:
    """The encoder that a run or a head was made with. `given` says where it is now."""
    return EncoderChoice.of(given or recorded.location or recorded.name, device, dtype).following(recorded)


def usual_side(source: Source) -> int:
    """Of the chips' pictures, in pixels."""
    if source.tilings:
        return max(source.tilings[0].size)
    spread = np.unique(np.linspace(0, len(source) - 1, CHIPS_MEASURED).astype(int))
    sides = [max(chip.pictures[0].pixels.shape[:2]) for chip in read_ahead(source, spread) if chip.pictures]
    return int(np.median(sides or [0]))
