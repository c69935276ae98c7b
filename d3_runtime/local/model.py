"""What all models that run in this process share: their weights' place, a lock, a budget and an image cache."""

import contextlib
import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from safetensors import SafetensorError

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.local.budget import TokenBudget, is_out_of_memory
from d3_runtime.local.features import EncodedImage, vision_features
from d3_runtime.local.image_cache import ImageCache
from d3_runtime.local.placement import Placement
from d3_runtime.local.weights import write_backbone
from d3_runtime.protocol.errors import CheckpointError
from d3_runtime.protocol.images import ImageReader, Picture
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.protocol.request import Request

# Questions times parameters that two CPU cores get through in about ten seconds.
CPU_BATCH_PARAMETERS = 8 * 10**9

# Enough for the images of one batch, which a chain of questions comes back to at every stage.
IMAGE_CACHE_BYTES = {"cpu": 192 * 2**20, "cuda": 512 * 2**20}
FAST_TOKENS = 32  # what one image of the fast pass counts for in the budget


class LocalModel(DecisionModel):
    TOKEN_BUDGETS: ClassVar[dict[str, int]]  # tokens in one forward pass, by device type
    PARTS: ClassVar[dict[str, str]]  # where the layers of the text tower, the merger and the vision tower are
    network: Any

    def __init__(self, name: str, checkpoint: Checkpoint, placement: Placement, image_reader: ImageReader) -> None:
        self.checkpoint = checkpoint
        self._lock = threading.Lock()
        self._move_to(placement)
        super().__init__(name, checkpoint.fingerprint(), image_reader)

    @abstractmethod
    def training_logits(self, requests: Sequence[Request]) -> list[dict[str, torch.Tensor]]:
        """What `logits` gives, from one pass that keeps gradients and uses no cache."""

    @abstractmethod
    def _load_weights(self, placement: Placement) -> None: ...

    @abstractmethod
    def _encode_images(self, pictures: Sequence[Picture]) -> Sequence[EncodedImage]:
        """One pass of the vision tower."""

    @abstractmethod
    def _fast_features(self, pictures: Sequence[Picture]) -> torch.Tensor:
        """[pictures, features]"""

    @abstractmethod
    def _image_tokens(self, picture: Picture) -> int: ...

    def image_features(self, requests: Sequence[Sequence[Any]], *, fast: bool = False) -> list[dict[str, np.ndarray]]:
        groups = [tuple(map(Picture.of, self.image_reader(images))) for images in requests]
        sizes = [FAST_TOKENS * len(group) if fast else sum(map(self._image_tokens, group)) for group in groups]

        def forward(batch: Sequence[Sequence[Picture]]) -> list[dict[str, np.ndarray]]:
            pictures = [picture for group in batch for picture in group]
            if fast:
                rows = iter(self._fast_features(pictures).cpu().numpy() if pictures else ())
                return [{"fast": np.concatenate([next(rows) for _ in group])} if group else {} for group in batch]
            encoded = iter(self.images.get(pictures))
            return vision_features([[next(encoded) for _ in group] for group in batch])

        with self._running():
            return self.budget.run(groups, sizes, forward)

    @property
    def device(self) -> torch.device:
        return self.placement.device

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        if self.device.type == "cuda":
            return 256
        return max(1, min(8, CPU_BATCH_PARAMETERS // sum(weight.numel() for weight in self.network.parameters())))

    @property
    def dtype(self) -> torch.dtype:
        return self.placement.dtype

    def to(self, device: Any = None, dtype: Any = None) -> Self:
        """Reload on another device or in another dtype, with the kernels and default dtype that suit it."""
        if isinstance(device, torch.dtype):
            device, dtype = None, device
        placement = Placement.choose(self.device if device is None else device, dtype)
        if placement.device != self.device or (dtype is not None and placement.dtype != self.dtype):
            with self._lock:
                self._move_to(placement)
        return self

    def eval(self) -> Self:
        """For scripts written for transformers models. A decision model is always in evaluation mode."""
        return self

    def for_training(self) -> Self:
        """Reload with kernels whose gradients prove right too."""
        with self._lock:
            self.network = None  # A GPU may not hold two.
            self._move_to(replace(self.placement, training=True))
        return self

    def forget(self) -> None:
        """Empty the caches, which a change of weights makes stale."""
        self.images = ImageCache(self._encode_images, IMAGE_CACHE_BYTES[self.device.type])

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the checkpoint to `folder` in its published layout, with no code in it."""
        self.checkpoint.copy_to(Path(folder))

    def save_changed(self, folder: Path, name: str, changes: Mapping[str, Callable[[], torch.Tensor]]) -> None:
        """Write a new model called `name`. `changes` gives what to add to some of the network's weights."""
        self.checkpoint.derive(folder, name)
        write_backbone(self.checkpoint, folder, changes)

    def _encode_afresh(self, pictures: Sequence[Picture]) -> list[EncodedImage]:
        distinct = list(dict.fromkeys(pictures))
        encoded = dict(zip(distinct, self._encode_images(distinct) if distinct else (), strict=True))
        return [encoded[picture] for picture in pictures]

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """One caller at a time: a forward pass already fills the device."""
        # Triton launches on the current device, which each thread sets for itself. -1 leaves it alone.
        with self._lock, torch.no_grad(), torch.cuda.device(self.device if self.device.type == "cuda" else -1):
            yield

    def _move_to(self, placement: Placement) -> None:
        name = self.checkpoint.name
        try:
            self._load_weights(placement)
        except (SafetensorError, OSError) as error:
            raise CheckpointError(f"cannot read the weights of {name}; is a file cut short? ({error})") from error
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise CheckpointError(f"the weights of {name} do not fit in the memory of {placement.device}") from None
        self.placement = placement
        self.budget = TokenBudget(self.TOKEN_BUDGETS[placement.device.type])
        self.forget()
