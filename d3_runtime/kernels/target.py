"""What kernels are chosen for: a device, an arithmetic, and a model's shapes."""

from dataclasses import dataclass
from typing import NamedTuple

import torch


@dataclass(frozen=True)
class Target:
    device: torch.device
    dtype: torch.dtype  # of the matrix products and of what passes between them
    quantize: str | None = None
    training: bool = False  # Kernels must then give gradients too.

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"


class AttentionShape(NamedTuple):
    heads: int
    key_heads: int
    size: int
    rotary_pairs: int


class DeltaShape(NamedTuple):
    key_heads: int
    heads: int
    key_size: int
    size: int
    taps: int  # of the convolution

    @property
    def widths(self) -> tuple[int, int, int]:
        """The channels of the queries, the keys and the values."""
        keys = self.key_heads * self.key_size
        return keys, keys, self.heads * self.size


@dataclass(frozen=True)
class Shapes:
    """GPU kernels are compiled and tuned for each width, so probes use the model's own."""

    hidden: int
    mlp: int
    attention: AttentionShape
    delta: DeltaShape | None
    vision: AttentionShape
