"""What the vision-language models of this process share: their weights' forms, features and an image cache."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.checkpoints.tensors import StoredTensors, write_backbone
from d3_runtime.kernels.selection import Kernels
from d3_runtime.local.budget import Work
from d3_runtime.local.features import EncodedImage, by_request, vision_features
from d3_runtime.local.image_cache import ImageCache
from d3_runtime.local.placement import Placement
from d3_runtime.local.resident import Resident
from d3_runtime.local.weights import Weights
from d3_runtime.protocol.answer import Logits
from d3_runtime.protocol.chunks import chunks_under
from d3_runtime.protocol.errors import CheckpointError
from d3_runtime.protocol.images import ImageReader, Picture, read_pictures
from d3_runtime.protocol.interfaces import DecisionModel, ImageEncoder, Trainable
from d3_runtime.protocol.request import Request
from d3_runtime.protocol.stopping import IsWanted, always, stop_if_unwanted

# Questions times parameters that two CPU cores get through in about five to ten seconds.
CPU_BATCH_PARAMETERS = 5 * 10**9
CPU_BATCH, GPU_BATCH = 16, 256

# Enough for the images of one batch, which a chain of questions comes back to at every stage.
CPU_IMAGE_CACHE_BYTES, GPU_IMAGE_CACHE_BYTES = 192 * 2**20, 512 * 2**20
FAST_TOKENS = 32  # what one image of the fast pass counts for in the budget


class LocalModel(Resident, DecisionModel, ImageEncoder, Trainable):
    OTHER_FILES: ClassVar[Mapping[str, str]] = {}  # of tensors outside the backbone, by their names' prefix

    def __init__(self, checkpoint: Checkpoint, placement: Placement, image_reader: ImageReader) -> None:
        Resident.__init__(self, checkpoint, placement)
        DecisionModel.__init__(self, checkpoint.name, checkpoint.fingerprint(), image_reader)

    @abstractmethod
    def wanted_logits(
        self, requests: Sequence[Request], wanted: Sequence[IsWanted]
    ) -> list[dict[str, Logits] | None]: ...

    @abstractmethod
    def training_logits(self, requests: Sequence[Request]) -> list[dict[str, torch.Tensor]]: ...

    @abstractmethod
    def _select_kernels(self, placement: Placement) -> Kernels: ...

    @abstractmethod
    def _new_network(self, placement: Placement, kernels: Kernels) -> torch.nn.Module:
        """With shapes, but no weights yet."""

    @abstractmethod
    def _encode_images(self, pictures: Sequence[Picture]) -> Sequence[EncodedImage]:
        """One pass of the vision tower."""

    @abstractmethod
    def _fast_features(self, pictures: Sequence[Picture]) -> torch.Tensor:
        """[pictures, features]"""

    @abstractmethod
    def _image_tokens(self, picture: Picture) -> int: ...

    def logits(self, requests: Sequence[Request]) -> list[dict[str, Logits]]:
        return cast(list[dict[str, Logits]], self.wanted_logits(requests, [always] * len(requests)))

    def image_features(self, requests: Sequence[Sequence[Any]], *, fast: bool = False) -> list[dict[str, np.ndarray]]:
        groups = [tuple(read_pictures(images, self.image_reader)) for images in requests]
        sizes = [FAST_TOKENS * len(group) if fast else sum(map(self._image_tokens, group)) for group in groups]
        with self._running():
            return self.budget.run(list(map(Work, groups, sizes)), self._fast_pass if fast else self._vision_pass)

    def for_training(self) -> Self:
        if self.placement.quantize:
            raise CheckpointError("a quantised model cannot be trained; load it without quantize")
        self._move(replace(self.placement, training=True))
        return self

    def forget(self) -> None:
        self.forget_pictures()

    def forget_pictures(self) -> None:
        size = CPU_IMAGE_CACHE_BYTES if self.placement.on_cpu else GPU_IMAGE_CACHE_BYTES
        self.images = ImageCache(self._encode_in_passes, size)

    def save_changed(self, folder: Path, name: str, changes: Mapping[str, Callable[[], torch.Tensor]]) -> None:
        self.checkpoint.derive(folder, name)
        write_backbone(self.checkpoint, folder, changes)

    def _fast_pass(self, groups: Sequence[Sequence[Picture]]) -> list[dict[str, np.ndarray]]:
        pictures = [picture for group in groups for picture in group]
        rows = self._fast_features(pictures).cpu().numpy() if pictures else np.empty(0)
        return by_request("fast", rows, groups)

    def _vision_pass(self, groups: Sequence[Sequence[Picture]]) -> list[dict[str, np.ndarray]]:
        encoded = iter(self.images.get([picture for group in groups for picture in group]))
        return vision_features([[next(encoded) for _ in group] for group in groups])

    def _encode_in_passes(self, pictures: Sequence[Picture]) -> list[EncodedImage]:
        """The images of one prompt can be many times the budget, and the vision tower need not see them together."""
        encoded: list[EncodedImage] = []
        for together in chunks_under(self.budget.tokens, pictures, self._image_tokens):
            stop_if_unwanted()
            encoded += self._encode_images(together)
        return encoded

    def _encode_afresh(self, pictures: Sequence[Picture]) -> list[EncodedImage]:
        distinct = list(dict.fromkeys(pictures))
        encoded = dict(zip(distinct, self._encode_images(distinct) if distinct else (), strict=True))
        return [encoded[picture] for picture in pictures]

    def _batch_size(self) -> int:
        if not self.placement.on_cpu:
            return GPU_BATCH
        parameters = sum(weight.numel() for weight in self.network.parameters())
        return max(1, min(CPU_BATCH, CPU_BATCH_PARAMETERS // parameters))

    def _loaded_network(self, placement: Placement) -> torch.nn.Module:
        # A device that is too small is told so before kernels are compiled or weights downloaded.
        shapes = self._new_network(placement, Kernels())
        Weights(shapes, placement, self.PARTS["text"]).check_room(self.checkpoint.name)
        stored = StoredTensors(self.checkpoint, shapes.state_dict(), self.OTHER_FILES)
        network = self._new_network(placement, self._select_kernels(placement))
        Weights(network, placement, self.PARTS["text"]).fill(stored)
        return network
