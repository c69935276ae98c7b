"""The Qwen3.5 vision tower, on the patches of many images at once. Attribute names are those of the weights."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from d3_runtime.families.hybrid.config import VisionConfig
from d3_runtime.kernels.rotation import Rotation
from d3_runtime.kernels.segments import Segments
from d3_runtime.local.features import EncodedImage, mean_and_deviation
from d3_runtime.local.parts import LayerNorm, Toolkit, rotary_frequencies
from d3_runtime.protocol.features import EARLY_BLOCKS
from d3_runtime.protocol.stopping import stop_if_unwanted

REMEMBERED_GRIDS = 4

Grid = tuple[int, int]  # rows and columns of tokens


class Patches(NamedTuple):
    """What passes from block to block. As in the decoder, the hidden state is `residual + x`."""

    x: Tensor
    residual: Tensor
    images: Segments
    rotation: Rotation  # three rows for each patch: its query's, its key's and its value's


class VisionBlock(nn.Module):
    def __init__(self, toolkit: Toolkit, config: VisionConfig) -> None:
        super().__init__()
        self.kernels = toolkit.kernels
        self.shape = config.attention
        width, inner = config.hidden_size, config.intermediate_size
        linear = functools.partial(toolkit.linear, bias=True)
        self.norm1 = LayerNorm(self.kernels, width)
        self.norm2 = LayerNorm(self.kernels, width)
        self.attn = nn.ModuleDict({"qkv": linear(width, 3 * width), "proj": linear(width, width)})
        self.mlp = nn.ModuleDict({"linear_fc1": linear(width, inner), "linear_fc2": linear(inner, width)})

    def forward(self, x: Tensor, residual: Tensor, images: Segments, rotation: Rotation) -> tuple[Tensor, Tensor]:
        heads = (self.shape.heads, self.shape.size)
        x, residual = self.norm1.of_sum(x, residual)
        qkv = self.kernels.rotate(self.attn["qkv"](x).view(-1, *heads), rotation)
        q, k, v = qkv.view(-1, 3, *heads).unbind(1)
        x = self.attn["proj"](self.kernels.attention(q, k, v, images, images, False).flatten(1))
        x, residual = self.norm2.of_sum(x, residual)
        return self.mlp["linear_fc2"](self.kernels.gelu(self.mlp["linear_fc1"](x))), residual


class Merger(nn.Module):
    """Joins each 2 x 2 patches into one token of the language model."""

    def __init__(self, toolkit: Toolkit, config: VisionConfig) -> None:
        super().__init__()
        self.width = config.hidden_size * config.spatial_merge_size**2
        self.norm = LayerNorm(toolkit.kernels, config.hidden_size)
        self.linear_fc1 = toolkit.linear(self.width, self.width, bias=True)
        self.linear_fc2 = toolkit.linear(self.width, config.out_hidden_size, bias=True)

    def forward(self, normed: Tensor) -> Tensor:
        # The exact GELU, where the blocks use the tanh form.
        return self.linear_fc2(F.gelu(self.linear_fc1(normed.view(-1, self.width))))


class VisionTower(nn.Module):
    def __init__(self, toolkit: Toolkit, config: VisionConfig) -> None:
        super().__init__()
        self.config = config
        patch = (config.in_channels, config.temporal_patch_size, config.patch_size, config.patch_size)
        self.patch_embed = nn.ModuleDict({"proj": toolkit.patch_projection(patch, config.hidden_size)})
        self.pos_embed = nn.Embedding.from_pretrained(torch.empty(config.num_position_embeddings, config.hidden_size))
        self.blocks = nn.ModuleList(VisionBlock(toolkit, config) for _ in range(config.depth))
        self.merger = Merger(toolkit, config)
        self._position_tables = functools.lru_cache(REMEMBERED_GRIDS)(self._make_position_tables)

    def forward(self, pixels: Tensor, grids: Sequence[Grid]) -> list[EncodedImage]:
        patches = _through(self.blocks[:EARLY_BLOCKS], self._embed(pixels, grids))
        early = _early_features(patches)
        patches = _through(self.blocks[EARLY_BLOCKS:], patches)
        normed, _ = self.merger.norm.of_sum(patches.x, patches.residual)
        last = _each_image(lambda each: each.detach().mean(-2, dtype=torch.float32), normed, patches.images)
        embeddings = self.merger(normed).split([rows * columns for rows, columns in grids])
        return list(map(EncodedImage, embeddings, early, last))

    def early_features(self, pixels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return _early_features(_through(self.blocks[:EARLY_BLOCKS], self._embed(pixels, grids)))

    def _embed(self, pixels: Tensor, grids: Sequence[Grid]) -> Patches:
        tables = {grid: self._position_tables(*grid) for grid in set(grids)}
        learned = [tables[grid][0] for grid in grids]
        angles = [tables[grid][1] for grid in grids]
        return Patches(
            x=self.patch_embed["proj"](pixels),
            residual=torch.cat(learned),
            images=Segments.of(map(len, learned), pixels.device),
            rotation=Rotation.by(torch.cat(angles)),
        )

    def _make_position_tables(self, token_rows: int, token_columns: int) -> tuple[Tensor, Tensor]:
        """The learned position embedding and the rotary angles of each patch of one image."""
        config, table = self.config, self.pos_embed.weight
        merge, side = config.spatial_merge_size, math.isqrt(len(table))
        size = (token_rows * merge, token_columns * merge)

        def in_token_order(by_row: Tensor) -> Tensor:
            return by_row.reshape(token_rows, merge, token_columns, merge, -1).transpose(1, 2).flatten(0, 3)

        square = table.view(1, side, side, -1).permute(0, 3, 1, 2)
        learned = F.interpolate(square, size, mode="bilinear", align_corners=True)[0].permute(1, 2, 0)
        places = torch.cartesian_prod(*(torch.arange(count, device=table.device) for count in size))
        theta = config.rope_parameters.rope_theta
        per_axis = rotary_frequencies(config.attention.rotary_pairs // 2, theta, table.device)
        angles = in_token_order(places[..., None] * per_axis)
        # Values turn by zero. One launch then turns a projection's whole output where it lies, with no copy.
        return in_token_order(learned), torch.stack([angles, angles, torch.zeros_like(angles)], dim=1).flatten(0, 1)


def _through(blocks: Iterable[nn.Module], patches: Patches) -> Patches:
    x, residual, images, rotation = patches
    for block in blocks:
        stop_if_unwanted()
        x, residual = block(x, residual, images, rotation)
    return Patches(x, residual, images, rotation)


def _early_features(patches: Patches) -> Tensor:
    return _each_image(mean_and_deviation, patches.residual + patches.x, patches.images)


def _each_image(pool: Callable[[Tensor], Tensor], x: Tensor, images: Segments) -> Tensor:
    """[images, features]. Chips of one size, the usual case, take one call for all."""
    if len(set(images.lengths)) == 1:
        return pool(x.unflatten(0, (len(images.lengths), -1)))
    return torch.stack([pool(image) for image in x.split(images.lengths)])
