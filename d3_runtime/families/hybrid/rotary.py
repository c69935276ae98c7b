"""The angles of the rotary position embedding of the decoder."""

from torch import Tensor

from d3_runtime.families.hybrid.config import TextConfig
from d3_runtime.local.parts import rotary_frequencies


def text_angles(positions: Tensor, config: TextConfig) -> Tensor:
    """[tokens, pairs], for `positions` [3, tokens]. Frequencies take turns to follow frame, row and column."""
    rope = config.rope_parameters
    pairs = config.attention.rotary_pairs
    axes = [pair % 3 if pair < 3 * rope.mrope_section[pair % 3] else 0 for pair in range(pairs)]
    return positions[axes].T.contiguous() * rotary_frequencies(pairs, rope.rope_theta, positions.device)
