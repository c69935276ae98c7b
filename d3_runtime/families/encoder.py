"""Any vision encoder of transformers as a source of features, cut to the blocks and the input size that pay."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.local.budget import TokenBudget, Work
from d3_runtime.local.features import by_request, mean_and_deviation
from d3_runtime.local.placement import Placement
from d3_runtime.local.pretrained import load_network, read_config, through_transformers
from d3_runtime.local.resident import Resident
from d3_runtime.protocol.errors import CheckpointError
from d3_runtime.protocol.features import Tap
from d3_runtime.protocol.images import GREY, Picture, read_images, read_pictures
from d3_runtime.protocol.interfaces import ImageEncoder

# A small chip is mostly colour and texture, which the middle blocks hold. A larger one shows objects, which take more
# patches and the last blocks.
LARGEST_SMALL_SIDE = 128
SMALL_PATCHES, SMALL_DEPTHS = 7, (1 / 3, 1 / 2, 2 / 3)
LARGE_PATCHES, LARGE_DEPTHS = 10, (1 / 2, 3 / 4, 1)
# A network that shrinks its grid in stages, such as a ResNet or Swin, runs whole, and its last stages are read.
STAGES_READ = 3
SMALL_STAGED_SIDE, LARGE_STAGED_SIDE = 128, 224

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# In one forward pass. Past the CPU's, activations leave its cache.
CPU_PIXELS, GPU_PIXELS = 16 * 98**2, 1_024 * 98**2
CPU_BATCH, GPU_BATCH = 16, 256


class VisionEncoder(Resident, ImageEncoder):
    """It answers no questions. Its one feature is called `fast`, and `tap` says where that is taken."""

    def __init__(
        self, checkpoint: Checkpoint, placement: Placement, picture_side: int, taps: Mapping[str, Tap]
    ) -> None:
        self.name = checkpoint.name
        whole = read_config(checkpoint)
        self._config = getattr(whole, "vision_config", None) or whole
        if not any(hasattr(self._config, name) for name in ("num_channels", "pretrained_cfg")):
            raise CheckpointError(f"{self.name} is a {whole.model_type!r} model, and no vision encoder")
        checkpoint.fetch_weights()
        self.fingerprint = checkpoint.fingerprint()
        self.tap = taps.get(self.fingerprint) or _tap_for(self._config, is_small=picture_side <= LARGEST_SMALL_SIDE)
        preparation = checkpoint.read_json("preprocessor_config.json", optional=True)
        of_timm = _timm_settings(self._config)
        self._mean = preparation.get("image_mean") or of_timm.get("mean", IMAGENET_MEAN)
        self._deviation = preparation.get("image_std") or of_timm.get("std", IMAGENET_DEVIATION)
        super().__init__(checkpoint, placement)
        with through_transformers(checkpoint):  # One that cannot take these pictures fails now, and not on every chip.
            self.image_features([[GREY]])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def image_features(self, requests: Sequence[Sequence[Any]], *, fast: bool = True) -> list[dict[str, np.ndarray]]:
        groups = [read_pictures(images, read_images) for images in requests]
        work = [Work(picture, self._side**2) for group in groups for picture in group]
        with self._running(), self._mixed_precision():
            rows = self.budget.run(work, self._forward)
        return by_request("fast", np.array(rows), groups)

    @property
    def _side(self) -> int:
        return self.tap.input_size or self._config.image_size

    def _forward(self, pictures: Sequence[Picture]) -> list[np.ndarray]:
        can_interpolate = "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters
        options = {"interpolate_pos_encoding": True} if can_interpolate else {}
        states = self.network(self._pixel_values(pictures), output_hidden_states=True, **options).hidden_states
        pooled = [mean_and_deviation(self._patches(states[layer])) for layer in self.tap.layers]
        return list(torch.cat(pooled, dim=1).cpu().numpy())

    def _pixel_values(self, pictures: Sequence[Picture]) -> Tensor:
        """[pictures, 3, side, side]. Each is whole: the usual central crop would hide a chip's edges."""
        size = (self._side, self._side)
        resized = [Image.fromarray(picture.pixels).resize(size, Image.Resampling.BICUBIC) for picture in pictures]
        pixels = torch.from_numpy(np.array(resized)).to(self.device) / 255
        pixels = (pixels - pixels.new_tensor(self._mean)) / pixels.new_tensor(self._deviation)
        return pixels.permute(0, 3, 1, 2)

    def _patches(self, state: Tensor) -> Tensor:
        """[pictures, patches, channels]"""
        if state.ndim == 4:
            return state.flatten(2).transpose(1, 2)
        if _is_staged(self._config):
            return state
        patches = (self._side // self._config.patch_size) ** 2
        return state[:, -patches:]  # Class and register tokens come first.

    def _loaded_network(self, placement: Placement) -> torch.nn.Module:
        config = copy.deepcopy(self._config)
        if not _is_staged(config):
            config.num_hidden_layers = max(self.tap.layers)
        config.mask_ratio = 0.0  # A masked autoencoder would hide most patches, at random.
        return load_network(self.checkpoint, config, placement)

    def _new_budget(self, placement: Placement) -> TokenBudget:
        return TokenBudget(CPU_PIXELS if placement.on_cpu else GPU_PIXELS)

    def _batch_size(self) -> int:
        return CPU_BATCH if self.placement.on_cpu else GPU_BATCH


def _timm_settings(config: Any) -> dict[str, Any]:
    return getattr(config, "pretrained_cfg", None) or {}


def _is_staged(config: Any) -> bool:
    return hasattr(config, "depths") or not isinstance(getattr(config, "patch_size", None), int)


def _tap_for(config: Any, *, is_small: bool) -> Tap:
    if _is_staged(config):
        layers = list(range(-STAGES_READ, 0))
        side = SMALL_STAGED_SIDE if is_small else LARGE_STAGED_SIDE
        if _timm_settings(config).get("fixed_input_size"):
            side = config.pretrained_cfg["input_size"][-1]
    else:
        depths = SMALL_DEPTHS if is_small else LARGE_DEPTHS
        layers = sorted({max(1, round(depth * config.num_hidden_layers)) for depth in depths})
        side = config.patch_size * (SMALL_PATCHES if is_small else LARGE_PATCHES)
    return Tap(tuple(layers), side, "mean and deviation")
