"""The operations of a forward pass, chosen by device and checked before use."""

import functools
import importlib.util
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from d3_runtime.kernels import cpu, cuda, plain
from d3_runtime.kernels.probes import HeadShapes, disagreement
from d3_runtime.kernels.segments import Segments
from d3_runtime.local.placement import Placement

__all__ = ["HeadShapes", "Kernels", "Linear", "Segments", "select_kernels", "select_linear"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kernels:
    linear: Callable[..., Tensor] = plain.linear
    rms_norm: Callable[..., Tensor] = plain.rms_norm
    gated_rms_norm: Callable[..., Tensor] = plain.gated_rms_norm
    swiglu: Callable[..., Tensor] = plain.swiglu
    causal_conv: Callable[..., Tensor] = plain.causal_conv
    delta_rule: Callable[..., tuple[Tensor, Tensor | None]] = plain.delta_rule
    attention: Callable[..., Tensor] = plain.attention


class Linear(nn.Linear):
    """A linear layer whose weight may be narrower than its input."""

    def __init__(self, kernel: Callable[..., Tensor], inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(inputs, outputs, bias, device="meta")
        self.kernel = kernel

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x, self.weight, self.bias)


@functools.cache
def select_kernels(placement: Placement, shapes: HeadShapes) -> Kernels:
    """The fastest kernels that prove right on this device. What is installed matters only on CUDA."""
    if placement.device.type != "cuda":
        return Kernels(linear=select_linear(placement))
    with torch.cuda.device(placement.device):
        candidates = cuda_candidates(placement.dtype).items()
        return Kernels(**{name: first_sound(name, kernels, placement, shapes) for name, kernels in candidates})


@functools.cache
def select_linear(placement: Placement) -> Callable[..., Tensor]:
    on_avx512 = placement.device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    suits = on_avx512 and placement.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    suits = suits and not placement.training  # That product has no gradient.
    return first_sound("linear", [cpu.linear] if suits else [], placement, HeadShapes())


def cuda_candidates(dtype: torch.dtype) -> dict[str, list[Callable[..., Any]]]:
    """For each operation, the CUDA kernels to try, best first."""
    if dtype == torch.float32:
        return {}  # Float32 is asked for to get exact answers. Triton would use TF32, and flash attention refuses.
    candidates: dict[str, list[Callable[..., Any]]] = {"attention": [cuda.attention], "causal_conv": []}
    if importlib.util.find_spec("causal_conv1d"):
        candidates["causal_conv"].append(cuda.causal_conv_compiled)
    if importlib.util.find_spec("fla"):
        for kernel in (cuda.rms_norm, cuda.gated_rms_norm, cuda.swiglu, cuda.causal_conv, cuda.delta_rule):
            candidates.setdefault(kernel.__name__, []).append(kernel)
    else:
        log.warning("flash-linear-attention is not installed, so the GPU runs slower kernels. Install the cuda extra.")
    return candidates


def first_sound(
    operation: str, candidates: list[Callable[..., Any]], placement: Placement, shapes: HeadShapes
) -> Callable[..., Any]:
    """The first candidate that agrees with the plain twin, or the twin itself."""
    for kernel in candidates:
        if (reason := disagreement(operation, kernel, placement, shapes)) is None:
            return kernel
        log.warning("Not using the fast %s kernel (%s). A slower one gives the answers.", kernel.__name__, reason)
    return getattr(plain, operation)
