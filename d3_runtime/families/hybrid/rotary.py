"""The angles of the rotary position embeddings, for the decoder and the vision tower."""

import torch
from torch import Tensor

from d3_runtime.families.hybrid.config import TextConfig


def frequencies(pairs: int, theta: float, device: torch.device) -> Tensor:
    return 1.0 / theta ** (torch.arange(pairs, dtype=torch.float32, device=device) / pairs)


def text_angles(positions: Tensor, config: TextConfig) -> Tensor:
    """[tokens, pairs], for `positions` [3, tokens]. Frequencies take turns to follow frame, row and column."""
    rope = config.rope_parameters
    pairs = config.attention.rotary_pairs
    axes = [pair % 3 if pair < 3 * rope.mrope_section[pair % 3] else 0 for pair in range(pairs)]
    return positions[axes].T.contiguous() * frequencies(pairs, rope.rope_theta, positions.device)
