"""The angles of a rotary position embedding."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rotation:
    cos: Tensor  # [tokens, pairs] float32
    sin: Tensor
    _narrowed: dict[torch.dtype, tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False)

    @classmethod
    def by(cls, angles: Tensor) -> "Rotation":
        return cls(angles.cos(), angles.sin())

    def narrowed(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The cosines and sines in `dtype`, converted once for all the layers of a pass."""
        if dtype not in self._narrowed:
            self._narrowed[dtype] = self.cos.to(dtype), self.sin.to(dtype)
        return self._narrowed[dtype]
