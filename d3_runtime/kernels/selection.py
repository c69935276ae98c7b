"""Picks the fastest kernel for each operation that proves right on the device."""

import functools
import importlib.util
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from d3_runtime.kernels import cuda, plain
from d3_runtime.kernels.cpu import products
from d3_runtime.kernels.probes import Probes, disagreement
from d3_runtime.kernels.target import Shapes, Target

log = logging.getLogger(__name__)

Kernel = Callable[..., Any]
Candidates = dict[str, list[Kernel]]  # for each operation, best first

FOR_RECURRENT_MODELS = ("rms_norm", "gated_rms_norm", "sigmoid_gate", "causal_conv", "delta_rule")
# FLA compiles or tunes these again as the tokens grow: at each doubling, or every 1,365 tokens at the least.
TUNED_BY_LENGTH = ("rms_norm", "gated_rms_norm", "rotate")
TUNING_STEP = 1024


@dataclass(frozen=True)
class Kernels:
    linear: Callable[..., Tensor] = plain.linear
    rms_norm: Callable[..., Tensor] = plain.rms_norm
    add_rms_norm: Callable[..., tuple[Tensor, Tensor]] = plain.add_rms_norm
    add_layer_norm: Callable[..., tuple[Tensor, Tensor]] = plain.add_layer_norm
    gated_rms_norm: Callable[..., Tensor] = plain.gated_rms_norm
    swiglu: Callable[..., Tensor] = plain.swiglu
    sigmoid_gate: Callable[..., Tensor] = plain.sigmoid_gate
    gelu: Callable[..., Tensor] = plain.gelu
    rotate: Callable[..., Tensor] = plain.rotate
    causal_conv: Callable[..., Sequence[Tensor]] = plain.causal_conv
    delta_rule: Callable[..., tuple[Tensor, Tensor | None]] = plain.delta_rule
    attention: Callable[..., Tensor] = plain.attention


@functools.cache
def select_kernels(target: Target, shapes: Shapes, most_tokens: int) -> Kernels:
    """Kernels that are compiled, and tuned for passes of up to `most_tokens`, so that no request waits for that."""
    candidates = cpu_candidates(target) if target.on_cpu else cuda_candidates(target)
    needed = [name for name in candidates if shapes.delta or name not in FOR_RECURRENT_MODELS]
    operations = _slowly(needed, "Compiling kernels, once on this machine")
    chosen = {operation: first_sound(operation, candidates[operation], target, shapes) for operation in operations}
    kernels = Kernels(linear=select_linear(target), **chosen)
    if not (target.on_cpu or target.training):
        _tune(kernels, target, shapes, most_tokens)
    return kernels


@functools.cache
def select_linear(target: Target) -> Callable[..., Tensor]:
    suits = target.on_cpu and products.has_onednn() and not target.training  # That product has no gradient.
    return first_sound("linear", [products.linear] if suits else [], target, None)


def cpu_candidates(target: Target) -> Candidates:
    if target.training:
        return {}
    try:
        from d3_runtime.kernels.cpu import attention, fused
    except (ImportError, RuntimeError) as error:  # the second when it has no folder to keep compiled code in
        log.warning("Numba cannot be used (%s), so the CPU runs slower kernels.", error)
        return {}
    candidates: Candidates = {"attention": [attention.attention] if products.has_onednn() else []}
    if target.dtype == torch.float16:  # Numba has no such type.
        return candidates
    return candidates | {kernel.__name__: [kernel] for kernel in fused.KERNELS}


def cuda_candidates(target: Target) -> Candidates:
    if target.dtype == torch.float32:
        return {}  # Float32 is asked for to get exact answers. Triton would use TF32, and flash attention refuses.
    candidates: Candidates = {"causal_conv": []}
    if is_ampere_or_later(target.device):
        candidates["attention"] = [cuda.attention]
    if importlib.util.find_spec("causal_conv1d"):
        candidates["causal_conv"].append(cuda.causal_conv_compiled)
    if not importlib.util.find_spec("fla"):
        log.warning("flash-linear-attention is not installed, so the GPU runs slower kernels. Install the cuda extra.")
        return candidates
    norms = (cuda.rms_norm, cuda.add_rms_norm, cuda.add_layer_norm, cuda.gated_rms_norm)
    for kernel in (*norms, cuda.swiglu, cuda.sigmoid_gate, cuda.rotate, cuda.causal_conv):
        candidates.setdefault(kernel.__name__, []).append(kernel)
    # The stepwise form alone serves a card with too little shared memory for the chunks.
    for_answers: list[Kernel] = [cuda.delta_rule, cuda.stepwise_delta_rule]
    candidates["delta_rule"] = [cuda.chunked_delta_rule] if target.training else for_answers
    return candidates


def is_ampere_or_later(device: torch.device) -> bool:
    """Earlier cards have no flash attention, and only emulate bfloat16 although torch calls it supported."""
    return torch.cuda.get_device_capability(device) >= (8, 0)


def first_sound(operation: str, candidates: list[Kernel], target: Target, shapes: Shapes | None) -> Kernel:
    """The first candidate that agrees with the plain twin, or the twin itself."""
    for kernel in candidates:
        reason = disagreement(operation, kernel, target, shapes)
        if reason is None:
            return kernel
        log.warning("Not using the fast %s kernel (%s). A slower one gives the answers.", kernel.__name__, reason)
    return getattr(plain, operation)


@torch.no_grad()
def _tune(kernels: Kernels, target: Target, shapes: Shapes, most_tokens: int) -> None:
    operations = [name for name in TUNED_BY_LENGTH if getattr(kernels, name) is not getattr(plain, name)]
    doublings = [2**power for power in range(most_tokens.bit_length())]
    steps = range(TUNING_STEP, most_tokens + 1, TUNING_STEP)
    # Triton compiles one version for multiples of 16, and one for all other lengths.
    lengths = {max(1, length - less) for length in (*doublings, *steps) for less in (0, 1)}
    for length in _slowly(sorted(lengths), "Tuning kernels, once on this machine"):
        for operation in operations:
            for arguments in getattr(Probes(target, shapes, length), operation)():
                getattr(kernels, operation)(*arguments)


def _slowly(steps: Sequence[Any], description: str) -> tqdm:
    """The results are kept on disk, so only a first load takes long enough to show this."""
    return tqdm(steps, description, delay=3, leave=False, disable=None)
