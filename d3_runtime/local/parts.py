"""The small modules that the families' networks are made of. Attribute names are those of the weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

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

    def patch_projection(self, patch: Sequence[int], outputs: int) -> Linear:
        """A convolution whose kernel equals its stride is a matrix product. Only its stored shape differs."""
        projection = self.linear(math.prod(patch), outputs, bias=True)
        projection.weight = nn.Parameter(torch.empty(outputs, *patch))
        return projection


class Norm(nn.Module):
    def __init__(self, kernels: Kernels, size: int, eps: float) -> None:
        super().__init__()
        self.kernels = kernels
        self.eps = eps
        self.weight = nn.Parameter(torch.empty(size))


class RMSNorm(Norm):
    @classmethod
    def in_plain_torch(cls, size: int, eps: float) -> Self:
        """For a decoder's last norm, which alone gives float32."""
        return cls(Kernels(), size, eps)

    @property
    def scale(self) -> Tensor:
        return self.weight

    def forward(self, x: Tensor) -> Tensor:
        return self.kernels.rms_norm(x, self.scale, self.eps)

    def of_sum(self, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        """The norm of `residual + x`, and that sum."""
        return self.kernels.add_rms_norm(x, residual, self.scale, self.eps)


class LayerNorm(Norm):
    def __init__(self, kernels: Kernels, size: int, eps: float = 1e-6) -> None:
        super().__init__(kernels, size, eps)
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


class GatedMLP(Paired):
    PAIR = ("gate_proj", "up_proj")

    def __init__(self, toolkit: Toolkit, width: int, inner: int) -> None:
        super().__init__()
        self.kernels = toolkit.kernels
        self.gate_proj = toolkit.linear(width, inner)
        self.up_proj = toolkit.linear(width, inner)
        self.down_proj = toolkit.linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.both(x)
        return self.down_proj(self.kernels.swiglu(gate, up))


def rotary_frequencies(pairs: int, theta: float, device: torch.device) -> Tensor:
    return 1.0 / theta ** (torch.arange(pairs, dtype=torch.float32, device=device) / pairs)
