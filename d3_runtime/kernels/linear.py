"""A linear layer whose matrix may be held in any form that its kernel takes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from d3_runtime.kernels.int8 import Matrix


class Linear(nn.Linear):
    """It has only a shape until `hold` gives it its matrix. It is an `nn.Linear` so that LoRA can wrap it."""

    def __init__(
        self, kernel: Callable[..., Tensor], dtype: torch.dtype, inputs: int, outputs: int, bias: bool = False
    ) -> None:
        super().__init__(inputs, outputs, bias, device="meta")
        self.kernel = kernel
        self.dtype = dtype  # of the product
        self._converted: Matrix | None = None

    def reset_parameters(self) -> None:
        """There is nothing to fill yet."""

    @property
    def matrix(self) -> Matrix:
        return self.weight if self._converted is None else self._converted

    def hold(self, matrix: Matrix) -> None:
        """`weight` stays a shape without values if the matrix is quantised or laid out for one library."""
        if isinstance(matrix, Tensor) and not matrix.is_mkldnn:
            self.weight = nn.Parameter(matrix, requires_grad=False)
        else:
            self._converted = matrix

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x.to(self.dtype), self.matrix, self.bias)
