"""Small inputs on which a fast kernel must agree with its plain twin before it is trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from d3_runtime.kernels import plain
from d3_runtime.kernels.segments import Segments
from d3_runtime.local.placement import Placement

# Of the output's norm. Rounding to 16 bits costs under 1%; a lost state or a leak between sequences costs over 10%.
HALF_TOLERANCE = 0.03
# Triton multiplies float32 in TF32.
FLOAT_TOLERANCE = 0.005


@dataclass(frozen=True)
class HeadShapes:
    """Kernels are compiled and tuned for each head shape, so probes use the model's own and warm them up."""

    attention: tuple[tuple[int, int, int], ...] = ((4, 2, 64),)  # query heads, key heads, size
    delta: tuple[int, int, int, int] = (1, 2, 32, 32)  # key heads, value heads, key size, value size


def disagreement(operation: str, kernel: Callable[..., Any], placement: Placement, shapes: HeadShapes) -> str | None:
    """Why `kernel` cannot stand in for the plain `operation`, or None if it can."""
    tolerance = FLOAT_TOLERANCE if placement.dtype == torch.float32 else HALF_TOLERANCE
    for arguments in probe_inputs(operation, placement, shapes):
        expected = _results(getattr(plain, operation), arguments, placement.training)
        try:
            pairs = zip(_results(kernel, arguments, placement.training), expected, strict=True)
            errors = [float((got.float() - want.float()).norm() / want.float().norm()) for got, want in pairs]
        except Exception as error:  # A missing package, an old GPU, a compiler fault: the twin answers them all.
            return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        for error_share in errors:
            if not error_share <= tolerance:
                return f"it differs from plain torch by {error_share:.1%}"
    return None


def probe_inputs(operation: str, placement: Placement, shapes: HeadShapes) -> list[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator).to(placement.device, placement.dtype)

    # Shorter than the convolution, and either side of the delta rule's chunk.
    segments = Segments.of((2, 65, 1, 63), placement.device)
    tokens, sequences = segments.total, len(segments.lengths)
    key_heads, heads, key_size, size = shapes.delta
    match operation:
        case "linear":
            return [(normal(5, 64), normal(1100, 64).bfloat16(), bias) for bias in (None, normal(1100))]
        case "rms_norm":
            return [(normal(9, 2, 256), normal(256).float(), 1e-6)]
        case "gated_rms_norm":
            return [(normal(9, heads, size), normal(9, heads, size), normal(size), 1e-6)]
        case "swiglu":
            return [(normal(9, 256), normal(9, 256))]
        case "causal_conv":
            channels = 2 * key_heads * key_size + heads * size
            return [(normal(tokens, channels), normal(channels, 4), segments)]
        case "delta_rule":
            q, k, v = (
                normal(tokens, key_heads, key_size),
                normal(tokens, key_heads, key_size),
                normal(tokens, heads, size),
            )
            gates = (normal(tokens, heads), normal(tokens, heads), normal(heads) - 4, normal(heads))
            state = normal(sequences, heads, key_size, size).float()
            starts = [(None, True), (state, False), (None, False)]  # trunks, branches and whole prompts
            return [(q, k, v, *gates, segments, *start) for start in starts]
    last_tokens = Segments.of([1] * sequences, placement.device)
    tails = Segments.of((2, 20, 1, 7), placement.device)
    return [
        (normal(queries.total, q_heads, width), *normal(2, tokens, k_heads, width), queries, segments, causal)
        for q_heads, k_heads, width in shapes.attention
        for queries, causal in ((segments, False), (last_tokens, False), (tails, True))
    ]


def _results(kernel: Callable[..., Any], arguments: tuple[Any, ...], with_gradients: bool) -> list[torch.Tensor]:
    """The outputs and, for training, the gradients of the inputs that carry tokens or states."""
    # On copies: a kernel's backward pass may write into what it saved.
    copies = [
        each.clone().requires_grad_(with_gradients and each.ndim > 1) if torch.is_tensor(each) else each
        for each in arguments
    ]
    with torch.set_grad_enabled(with_gradients):
        output = kernel(*copies)
        outputs = [part for part in (output if isinstance(output, tuple) else (output,)) if part is not None]
        results = [part.detach().clone() for part in outputs]
        if with_gradients:
            inputs = [each for each in copies if torch.is_tensor(each) and each.requires_grad]
            results += torch.autograd.grad(outputs, inputs, [part.flip(0) for part in results])
    return results
