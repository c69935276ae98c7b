"""The one operation for which torch's CPU default is not the fastest."""

import torch
from torch import Tensor

from d3_runtime.kernels import plain


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Float32 products through oneDNN. Torch sends them to MKL, which does not use AVX-512 on AMD processors."""
    return plain.linear(x.contiguous(), weight, bias, product=_onednn_product)


def _onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
