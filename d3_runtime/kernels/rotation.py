"""The angles of a rotary position embedding."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

TABLE_ROWS = 2**18  # more than the vision tower's rows in a full pass


@dataclass(frozen=True)
class Rotation:
    cos: Tensor  # [tokens, pairs] float32
    sin: Tensor
    _tables: dict[torch.dtype, tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False)

    @classmethod
    def by(cls, angles: Tensor) -> "Rotation":
        return cls(angles.cos(), angles.sin())

    def tables(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The cosines and sines as FLA takes them, made once for all the layers of a pass.

        Its kernel is compiled anew for each height of table, so they are padded to one height. The padding is not used.
        """
        if dtype not in self._tables:
            tokens, pairs = self.cos.shape
            cos, sin = self.cos.new_empty(2, math.ceil(tokens / TABLE_ROWS) * TABLE_ROWS, pairs, dtype=dtype)
            cos[:tokens], sin[:tokens] = self.cos, self.sin
            self._tables[dtype] = cos, sin
        return self._tables[dtype]
