"""A network whose weights are in this process: where they lie, how they move, and one caller at a time."""

import contextlib
import copy
import gc
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.kernels.cpu.threads import sleeping_waits
from d3_runtime.local.budget import TokenBudget, is_out_of_memory
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.allocator import keep_freed_memory
from d3_runtime.protocol.arithmetic import Arithmetic
from d3_runtime.protocol.errors import CheckpointError


class Resident(ABC):
    network: Any
    placement: Placement
    arithmetic: Arithmetic | None
    location: str | None

    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        self.checkpoint = checkpoint
        self.location = checkpoint.location
        self._lock = threading.Lock()
        self._load(placement)

    @abstractmethod
    def _loaded_network(self, placement: Placement) -> torch.nn.Module: ...

    @abstractmethod
    def _new_budget(self, placement: Placement) -> TokenBudget: ...

    @abstractmethod
    def _batch_size(self) -> int: ...

    def forget(self) -> None:  # noqa: B027 (not all have one)
        """Empty the caches."""

    @property
    def device(self) -> torch.device:
        return self.placement.device

    @property
    def dtype(self) -> torch.dtype:
        return self.placement.dtype

    def to(self, device: Any = None, dtype: Any = None) -> Self:
        """Reload on another device or in another dtype. A dtype that was a default becomes the new device's default."""
        if isinstance(device, torch.dtype):
            device, dtype = None, device
        if dtype is None and self.placement.dtype_given:
            dtype = self.dtype
        self._move(Placement.choose(self.device if device is None else device, dtype, self.placement.quantize))
        return self

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda" if device is None else device)

    def cpu(self) -> Self:
        return self.to("cpu")

    def eval(self) -> Self:
        """For scripts written for transformers models. A decision model is always in evaluation mode."""
        return self

    def preferring(self, dtype: str | Mapping[str, str], quantize: str | None = None) -> Self:
        preferred = Placement.choose(self.device, dtype, self.placement.quantize or quantize)
        if self.placement.dtype_given or preferred == self.placement:
            return self
        twin = copy.copy(self)
        twin._lock = threading.Lock()
        twin._load(preferred)
        return twin

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the checkpoint to `folder` in its published layout, with no code in it."""
        self.checkpoint.copy_to(Path(folder))

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """One caller at a time: a forward pass already fills the device."""
        on_device = sleeping_waits() if self.placement.on_cpu else self.placement.current()
        with self._lock, torch.no_grad(), on_device:
            yield

    def _mixed_precision(self) -> torch.autocast:
        """For transformers' own modules, which expect all of an operation's inputs in one dtype."""
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def _move(self, placement: Placement) -> None:
        with self._lock:
            before = self.placement
            if placement == before:
                self.placement = placement
                return
            self._unload()  # A device may not hold two.
            try:
                self._load(placement)
            except CheckpointError:
                self._load(before)
                raise

    def _unload(self) -> None:
        self.network = None
        self.forget()
        gc.collect()
        torch.cuda.empty_cache()

    def _load(self, placement: Placement) -> None:
        name = self.checkpoint.name
        try:
            with placement.current():
                self.network = self._loaded_network(placement)
        except (SafetensorError, OSError) as error:
            raise CheckpointError(f"cannot read the weights of {name}; is a file cut short? ({error})") from error
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise CheckpointError(f"the weights of {name} do not fit in the memory of {placement.device}") from None
        keep_freed_memory()
        self.placement = placement
        self.arithmetic = placement.arithmetic
        self.budget = self._new_budget(placement)
        self.batch_size = self._batch_size()
        self.forget()
