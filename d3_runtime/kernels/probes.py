"""Inputs on which a fast kernel must agree with its plain twin before it is trusted.

They have the widths, dtypes and strides of a real pass, so a kernel takes the same route for both.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from d3_runtime.kernels import plain
from d3_runtime.kernels.int8 import Int8Matrix
from d3_runtime.kernels.rotation import Rotation
from d3_runtime.kernels.segments import Segments
from d3_runtime.kernels.target import Shapes, Target

# Of the output's norm. Rounding to 16 bits costs under 1%; a lost state or a leak between sequences costs over 10%.
HALF_TOLERANCE = 0.03
FLOAT_TOLERANCE = 1e-4
EPS = 1e-6
# Shorter than the convolution, and either side of the delta rule's chunk.
SHORT = (2, 65, 1, 63)
# Past the lengths at which attention and the delta rule may switch to another kernel.
LONG = (2, 259, 1, 63)

Arguments = tuple[Any, ...]


class Probes:
    """Each method is named after an operation, and gives arguments for it. They are the same at every call."""

    def __init__(self, target: Target, shapes: Shapes | None = None, tokens: int = 9) -> None:
        self._target = target
        self._shapes: Any = shapes  # `linear` needs none.
        self._tokens = tokens

    def linear(self) -> Iterator[Arguments]:
        rows = plain.BLOCK_ROWS + 76
        yield self._narrow(5, 256), self._narrow(rows, 256), self._narrow(rows)
        yield self._narrow(5, 256), self._wide(rows, 256).bfloat16(), None
        if self._target.quantize:
            yield self._narrow(5, 256), Int8Matrix.of(self._wide(rows, 256), self._target.device), self._narrow(rows)

    def rms_norm(self) -> Iterator[Arguments]:
        _, key_heads, size, _ = self._shapes.attention
        yield self._query_half(), self._wide(size), EPS
        yield self._narrow(self._tokens, key_heads, size), self._wide(size), EPS

    def add_rms_norm(self) -> Iterator[Arguments]:
        shape = (self._tokens, self._shapes.hidden)
        yield self._narrow(*shape), self._wide(*shape), self._wide(shape[1]), EPS

    def add_layer_norm(self) -> Iterator[Arguments]:
        shape = (self._tokens, self._shapes.vision.heads * self._shapes.vision.size)
        yield self._narrow(*shape), self._wide(*shape) + 1, self._wide(shape[1]), self._wide(shape[1]), EPS

    def gated_rms_norm(self) -> Iterator[Arguments]:
        shape = (self._tokens, self._shapes.delta.heads, self._shapes.delta.size)
        yield self._narrow(*shape), self._narrow(*shape), self._wide(shape[2]), EPS

    def swiglu(self) -> Iterator[Arguments]:
        yield self._narrow(2, self._tokens, self._shapes.mlp).unbind()

    def sigmoid_gate(self) -> Iterator[Arguments]:
        gate = self._query_half()
        yield gate, self._narrow(*gate.shape)

    def gelu(self) -> Iterator[Arguments]:
        yield (3 * self._narrow(self._tokens, 256),)

    def rotate(self) -> Iterator[Arguments]:
        text, vision = self._shapes.attention, self._shapes.vision
        for heads, shape in ((text.heads, text), (text.key_heads, text), (vision.heads, vision)):
            angles = self._wide(self._tokens, shape.rotary_pairs)
            yield self._narrow(self._tokens, heads, shape.size), Rotation.by(angles)

    def causal_conv(self) -> Iterator[Arguments]:
        delta = self._shapes.delta
        channels = sum(delta.widths)
        # Triton compiles another version for a total that is a multiple of 16.
        for segments in map(self._segments, (SHORT, (16,))):
            yield self._narrow(segments.total, channels), self._wide(channels, delta.taps), segments, delta.widths

    def delta_rule(self) -> Iterator[Arguments]:
        key_heads, heads, key_size, size, _ = self._shapes.delta
        # A CPU has one route for all lengths, and its plain twin would slow every load.
        for lengths in (SHORT,) if self._target.on_cpu else (SHORT, LONG):
            segments = self._segments(lengths)
            q, k = self._narrow(2, segments.total, key_heads, key_size)
            v = self._narrow(segments.total, heads, size)
            a, b = self._narrow(2, segments.total, heads)
            common = (q, k, v, a, b, self._wide(heads) - 4, self._wide(heads), segments)
            yield *common, None, True  # trunks
            yield *common, self._wide(len(lengths), heads, key_size, size), False  # branches
            yield *common, None, False  # whole prompts

    def attention(self) -> Iterator[Arguments]:
        heads, key_heads, size, _ = self._shapes.attention
        for lengths in (SHORT, LONG):
            keys = self._segments(lengths)
            tails = self._segments((2, lengths[1] - 45, 1, 7))
            last_tokens = self._segments((1, 1, 1, 1))
            k, v = self._narrow(2, keys.total, key_heads, size)
            for queries, causal in ((keys, False), (keys, True), (tails, False), (tails, True), (last_tokens, False)):
                yield self._narrow(queries.total, heads, size), k, v, queries, keys, causal
            # The vision tower's are views of one tensor.
            qkv = self._narrow(keys.total, 3, self._shapes.vision.heads, self._shapes.vision.size)
            yield *qkv.unbind(1), keys, keys, False

    @functools.cached_property
    def _generator(self) -> torch.Generator:
        return torch.Generator(self._target.device).manual_seed(0)

    def _query_half(self) -> Tensor:
        """Each head's query lies beside its gate."""
        heads, _, size, _ = self._shapes.attention
        return self._narrow(self._tokens, heads, 2 * size)[..., size:]

    def _segments(self, lengths: tuple[int, ...]) -> Segments:
        return Segments.of(lengths, self._target.device)

    def _wide(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self._target.device)

    def _narrow(self, *shape: int) -> Tensor:
        return self._wide(*shape).to(self._target.dtype)


def disagreement(operation: str, kernel: Callable[..., Any], target: Target, shapes: Shapes | None) -> str | None:
    """Why `kernel` cannot stand in for the plain `operation`, or None if it can."""
    tolerance = FLOAT_TOLERANCE if target.dtype == torch.float32 else HALF_TOLERANCE
    # Each gets inputs of its own, since a kernel may write over them.
    for_twin, for_kernel = (getattr(Probes(target, shapes), operation)() for _ in range(2))
    for twin_arguments, arguments in zip(for_twin, for_kernel, strict=True):
        expected = _results(getattr(plain, operation), twin_arguments, target.training)
        try:
            pairs = zip(_results(kernel, arguments, target.training), expected, strict=True)
            errors = [float((got - want).norm() / want.norm()) for got, want in pairs]
        except Exception as error:  # A missing package, an old GPU, a compiler fault: the twin answers them all.
            first_line = str(error).strip().partition("\n")[0]
            return f"{type(error).__name__}: {first_line}"
        for share in errors:
            if not share <= tolerance:
                return f"it differs from plain torch by {share:.2%}"
    return None


def _results(kernel: Callable[..., Any], arguments: Arguments, with_gradients: bool) -> list[Tensor]:
    """In float32: the outputs and, for training, the gradients of the inputs that carry tokens or states."""
    if with_gradients:
        # On copies: a kernel's backward pass may write into what it saved.
        arguments = tuple(
            each.clone().requires_grad_(each.ndim > 1) if torch.is_tensor(each) else each for each in arguments
        )
    with torch.set_grad_enabled(with_gradients):
        output = kernel(*arguments)
        outputs = [output] if torch.is_tensor(output) else [part for part in output if part is not None]
        results = [part.detach().clone() for part in outputs]
        if with_gradients:
            inputs = [each for each in arguments if torch.is_tensor(each) and each.requires_grad]
            results += torch.autograd.grad(outputs, inputs, [part.flip(0) for part in results])
    return [part.float() for part in results]
