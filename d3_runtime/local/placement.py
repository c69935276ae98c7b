"""Where a model runs, and in which arithmetic."""

from dataclasses import dataclass
from typing import Any

import torch

from d3_runtime.protocol.errors import CheckpointError, unknown_name

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
SHORT_DTYPE_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype  # of activations and arithmetic
    training: bool = False  # Kernels must then give gradients too.

    @classmethod
    def choose(cls, device: Any = None, dtype: Any = None) -> "Placement":
        """By default bfloat16 on the first GPU, or float32 on the CPU."""
        chosen = _device(device)
        if dtype in (None, "auto"):
            return cls(chosen, torch.bfloat16 if chosen.type == "cuda" else torch.float32)
        name = str(dtype).removeprefix("torch.")
        name = SHORT_DTYPE_NAMES.get(name, name)
        if name not in DTYPES:
            raise CheckpointError(unknown_name("dtype", name, DTYPES))
        return cls(chosen, DTYPES[name])

    def place(self, weight: torch.Tensor) -> torch.Tensor:
        """Move a stored weight here.

        For float32 on a CPU, matrices stay as stored, mapped from their file. `linear` widens them a block at a
        time, which is exact and halves the memory.
        """
        if self.device.type == "cpu" and self.dtype == torch.float32 and weight.ndim == 2:
            return weight
        return weight.to(self.device, self.dtype)


def _device(name: Any) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    elif isinstance(name, int):  # transformers' spelling
        name = "cpu" if name < 0 else f"cuda:{name}"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise CheckpointError(f"unknown device {name!r}; use cpu, cuda or cuda:N") from None
    if device.type == "cuda":
        device = torch.device("cuda", device.index or 0)
        if device.index >= torch.cuda.device_count():
            raise CheckpointError(f"there is no {device}: torch sees {torch.cuda.device_count()} CUDA devices")
    elif device.type != "cpu":
        raise CheckpointError(f"the device {name!r} is not supported; use cpu, cuda or cuda:N")
    return device
