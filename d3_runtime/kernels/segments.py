"""Sequences that lie end to end on one token axis, with no padding."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from d3_runtime.kernels.transfer import upload

CHUNK = 64  # tokens; what FLA's convolution and delta rule work on at a time


@dataclass(frozen=True)
class Segments:
    """Lengths live on the host, so no kernel waits for the device to learn one."""

    lengths: tuple[int, ...]
    offsets_cpu: Tensor  # [sequences + 1] int32
    offsets: Tensor  # the same, on the device

    @classmethod
    def of(cls, lengths: Iterable[int], device: torch.device) -> "Segments":
        lengths = tuple(lengths)
        offsets = torch.tensor([0, *accumulate(lengths)], dtype=torch.int32)
        return cls(lengths, offsets, upload(offsets, device))

    @cached_property
    def total(self) -> int:
        return sum(self.lengths)

    @cached_property
    def longest(self) -> int:
        return max(self.lengths)

    @cached_property
    def sequence_of_token(self) -> Tensor:
        """[tokens] int32."""
        sequences = torch.arange(len(self.lengths), dtype=torch.int32, device=self.offsets.device)
        return sequences.repeat_interleave(self.offsets.diff(), output_size=self.total)

    @cached_property
    def chunk_indices(self) -> Tensor:
        """[chunks, 2] int32: the number of each chunk's sequence, and its own number within that.

        Left to itself, FLA would upload this from pageable memory, which waits for all the work in the queue.
        """
        counts = [math.ceil(length / CHUNK) for length in self.lengths]
        pairs = [(sequence, chunk) for sequence, count in enumerate(counts) for chunk in range(count)]
        return upload(torch.tensor(pairs, dtype=torch.int32), self.offsets.device)
