"""Where a model runs, and in which arithmetic."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from d3_runtime.kernels.cpu.products import has_bfloat16_units
from d3_runtime.kernels.selection import is_ampere_or_later
from d3_runtime.kernels.target import Target
from d3_runtime.protocol.arithmetic import Arithmetic
from d3_runtime.protocol.errors import CheckpointError, unknown_name

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
SHORT_DTYPE_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
QUANTIZATIONS = ("int8",)


@dataclass(frozen=True)
class Placement(Target):
    dtype_given: bool = field(default=False, compare=False)  # A default gives way, to another device or a record.

    @classmethod
    def choose(cls, device: Any = None, dtype: Any = None, quantize: str | None = None) -> "Placement":
        """By default the first GPU or else the CPU, in bfloat16 where that has units for it.

        `dtype` may be a dict by the type of device.
        """
        if quantize is not None and quantize not in QUANTIZATIONS:
            raise CheckpointError(unknown_name("quantize", quantize, QUANTIZATIONS))
        chosen = _device(device)
        if isinstance(dtype, Mapping):
            dtype = dtype[chosen.type]
        if dtype in (None, "auto"):
            return cls(chosen, _default_dtype(chosen), quantize)
        return cls(chosen, _dtype(dtype), quantize, dtype_given=True)

    @property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic(str(self.dtype).removeprefix("torch."), self.quantize)

    def current(self) -> torch.cuda.device:
        """Triton launches on the current device, which each thread sets for itself. -1 leaves it alone."""
        return torch.cuda.device(self.device if self.device.type == "cuda" else -1)


def _default_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if is_ampere_or_later(device) else torch.float16
    return torch.bfloat16 if has_bfloat16_units() else torch.float32


def _dtype(given: Any) -> torch.dtype:
    name = str(given).removeprefix("torch.")
    name = SHORT_DTYPE_NAMES.get(name, name)
    if name in QUANTIZATIONS:
        raise CheckpointError(f'{name} is not a dtype to compute in; pass quantize="{name}" (--quantize {name})')
    if name not in DTYPES:
        raise CheckpointError(unknown_name("dtype", name, DTYPES))
    return DTYPES[name]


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
