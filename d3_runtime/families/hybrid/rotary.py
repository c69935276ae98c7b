"""Rotary position embeddings, for the decoder and the vision tower."""

from typing import NamedTuple

import torch
from torch import Tensor

from d3_runtime.families.hybrid.config import TextConfig
from d3_runtime.kernels.transfer import upload


class Rotation(NamedTuple):
    cos: Tensor  # [tokens, 1, pairs] float32
    sin: Tensor

    @classmethod
    def by(cls, angles: Tensor) -> "Rotation":
        return cls(angles.cos()[:, None], angles.sin()[:, None])

    def at(self, rows: Tensor) -> "Rotation":
        return Rotation(self.cos[rows], self.sin[rows])

    def apply(self, x: Tensor) -> Tensor:
        """Turn the leading channels of x [tokens, heads, size]. Channel i pairs with channel i + pairs."""
        pairs = self.cos.shape[-1]
        first, second, unturned = x.split([pairs, pairs, x.shape[-1] - 2 * pairs], dim=-1)
        turned = (first * self.cos - second * self.sin, second * self.cos + first * self.sin)
        return torch.cat([*(half.to(x.dtype) for half in turned), unturned], dim=-1)


def frequencies(pairs: int, theta: float, device: torch.device) -> Tensor:
    return 1.0 / theta ** (torch.arange(pairs, dtype=torch.float32, device=device) / pairs)


def text_rotation(positions: Tensor, config: TextConfig) -> Rotation:
    """`positions` is [3, tokens]. Frequencies take turns to follow the frame, the row and the column."""
    rope = config.rope_parameters
    pairs = int(config.head_dim * rope.partial_rotary_factor) // 2
    axes = [pair % 3 if pair < 3 * rope.mrope_section[pair % 3] else 0 for pair in range(pairs)]
    followed = positions[upload(torch.tensor(axes), positions.device)]
    return Rotation.by(followed.T * frequencies(pairs, rope.rope_theta, positions.device))
