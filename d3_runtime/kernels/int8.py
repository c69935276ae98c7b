"""Matrices in 8 bits a weight. Only the weights are rounded: a product expands them again, a block at a time."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

GROUP = 128  # neighbouring weights of a row that share a scale
LARGEST = 127
ROUNDED_AT_ONCE = 2**19  # weights; their float32 copy stays in the cache


@dataclass(frozen=True)
class Int8Matrix:
    values: Tensor  # [rows, groups, weights in a group] int8
    scales: Tensor  # [rows, groups, 1] float32

    @classmethod
    def of(cls, weight: Tensor, device: torch.device) -> "Int8Matrix":
        """Rounded where `weight` is, and then moved to `device`."""
        grouped = weight.unflatten(1, (-1, _group_size(weight)))
        values = torch.empty_like(grouped, dtype=torch.int8)
        scales = torch.empty_like(grouped[..., :1], dtype=torch.float32)
        step = max(1, ROUNDED_AT_ONCE // weight.shape[1])
        for start in range(0, len(weight), step):
            rows = slice(start, start + step)
            block = grouped[rows].float()
            largest = block.abs().amax(-1, keepdim=True)
            scales[rows] = (largest / LARGEST).clamp(min=torch.finfo(torch.float32).tiny)
            values[rows] = (block / scales[rows]).round_()
        return cls(values.to(device), scales.to(device))

    @staticmethod
    def bytes_for(weight: Tensor) -> int:
        return weight.numel() + 4 * weight.numel() // _group_size(weight)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Int8Matrix":
        return Int8Matrix(self.values[rows], self.scales[rows])

    def to(self, dtype: torch.dtype) -> Tensor:
        expanded = torch.empty_like(self.values, dtype=dtype)
        return torch.mul(self.values, self.scales, out=expanded).flatten(1)


def _group_size(weight: Tensor) -> int:
    return math.gcd(weight.shape[1], GROUP)


Matrix = Tensor | Int8Matrix
