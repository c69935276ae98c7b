"""Matrix products through the library that suits the processor.

Torch sends float32 ones to MKL, which does not use AVX-512 on AMD processors, so with AVX-512 they go to oneDNN. With
AVX2 alone, MKL is faster by up to a fifth on a long pass, and oneDNN by up to a half on a short one. A matrix then
stays unpacked, so that both can read it.
"""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from d3_runtime.kernels import plain
from d3_runtime.kernels.int8 import Int8Matrix, Matrix

USUAL_ROWS = 256  # of the input. oneDNN takes it as a hint for a packed matrix's layout, which then serves any number.
FEWEST_ROWS_FOR_MKL = 200


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


@functools.cache
def prefers_onednn() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" or not torch.backends.mkl.is_available()


@functools.cache
def has_bfloat16_units() -> bool:
    # oneDNN also says yes for any AVX-512, where it only emulates them. It says no if held to older instructions.
    is_usable = has_onednn() and prefers_onednn()
    return is_usable and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def product_dtype(dtype: torch.dtype) -> torch.dtype:
    """Without units for 16-bit numbers, float32 multiplies them exactly, and many times as fast."""
    return dtype if dtype == torch.bfloat16 and has_bfloat16_units() else torch.float32


def pack(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """In the dtype that is multiplied and, for oneDNN, in the layout that it would otherwise make for every product."""
    weight = weight.to(product_dtype(dtype))
    return torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS) if prefers_onednn() else weight


def linear(x: Tensor, weight: Matrix, bias: Tensor | None) -> Tensor:
    dtype = product_dtype(x.dtype)
    if dtype != x.dtype:
        return linear(x.to(dtype), weight, None if bias is None else bias.to(dtype)).to(x.dtype)
    if isinstance(weight, Int8Matrix):
        from d3_runtime.kernels.cpu.fused import expand  # Numba takes a moment to import, and only this needs it.

        return plain.linear(x.contiguous(), weight, bias, product=_product, expand=expand)
    return plain.linear(x.contiguous(), weight, bias, product=_product)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not prefers_onednn() and x.numel() >= FEWEST_ROWS_FOR_MKL * x.shape[-1]:
        return F.linear(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
