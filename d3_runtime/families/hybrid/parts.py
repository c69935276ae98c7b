"""The small modules that the decoder and the vision tower are made of. Attribute names are those of the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor, nn

from d3_runtime.kernels.linear import Linear
from d3_runtime.kernels.selection import Kernels


@dataclass(frozen=True)
class Toolkit:
    """What every module of one network is built with."""

    kernels: Kernels
    dtype: torch.dtype

    def linear(self, inputs: int, outputs: int, bias: bool = False) -> Linear:
        return Linear(self.kernels.linear, self.dtype, inputs, outputs, bias)


class Norm(nn.Module):
    def __init__(self, kernels: Kernels, size: int, eps: float) -> None:
        super().__init__()
        self.kernels = kernels
        self.eps = eps
        self.weight = nn.Parameter(torch.empty(size))


class RMSNorm(Norm):
    @cached_property
    def scale(self) -> Tensor:
        """The weight is stored as an offset from 1."""
        return 1 + self.weight.detach()

    def forward(self, x: Tensor) -> Tensor:
        return self.kernels.rms_norm(x, self.scale, self.eps)

    def of_sum(self, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        """The norm of `residual + x`, and that sum."""
        return self.kernels.add_rms_norm(x, residual, self.scale, self.eps)


class GatedRMSNorm(Norm):
    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        # Unlike every other norm of the decoder, this one stores its scale as it is.
        return self.kernels.gated_rms_norm(x, gate, self.weight, self.eps)


class LayerNorm(Norm):
    def __init__(self, kernels: Kernels, size: int) -> None:
        super().__init__(kernels, size, eps=1e-6)
        self.bias = nn.Parameter(torch.empty(size))

    def of_sum(self, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        """The norm of `residual + x`, and that sum."""
        return self.kernels.add_layer_norm(x, residual, self.weight, self.bias, self.eps)


class Paired(nn.Module):
    """A module with two projections of one input that have the same shape, and so can be one batched product."""

    PAIR: ClassVar[tuple[str, str]]
    stacked: Tensor | None = None

    def fuse(self) -> None:
        """Saves a launch. One wide product would too, but its halves would have to be copied apart for FLA."""
        pair = [getattr(self, name) for name in self.PAIR]
        if all(each.bias is None and torch.is_tensor(each.matrix) and each.matrix.dtype == each.dtype for each in pair):
            self.stacked = torch.stack([each.matrix for each in pair])
            for each, view in zip(pair, self.stacked, strict=True):
                each.hold(view)

    def both(self, x: Tensor) -> Sequence[Tensor]:
        if self.stacked is None:
            return [getattr(self, name)(x) for name in self.PAIR]
        return torch.bmm(x.expand(2, -1, -1), self.stacked.mT).unbind()
