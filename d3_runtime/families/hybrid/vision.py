"""The Qwen3.5 vision tower, on the patches of many images at once. Attribute names are those of the weights."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from d3_runtime.families.hybrid.config import VisionConfig
from d3_runtime.families.hybrid.rotary import Rotation, frequencies
from d3_runtime.kernels import Kernels, Linear, Segments
from d3_runtime.local.features import EARLY_BLOCKS, EncodedImage, mean_and_deviation

LayerNorm = partial(nn.LayerNorm, eps=1e-6)


class VisionBlock(nn.Module):
    def __init__(self, kernels: Kernels, config: VisionConfig) -> None:
        super().__init__()
        self.kernels, self.heads = kernels, config.num_heads
        width, inner = config.hidden_size, config.intermediate_size
        linear = partial(Linear, kernels.linear, bias=True)
        self.norm1, self.norm2 = LayerNorm(width), LayerNorm(width)
        self.attn = nn.ModuleDict({"qkv": linear(width, 3 * width), "proj": linear(width, width)})
        self.mlp = nn.ModuleDict({"linear_fc1": linear(width, inner), "linear_fc2": linear(inner, width)})

    def forward(self, x: Tensor, images: Segments, rotation: Rotation) -> Tensor:
        qk, v = self.attn["qkv"](self.norm1(x)).unflatten(-1, (3 * self.heads, -1)).split(2 * self.heads, dim=1)
        q, k = rotation.apply(qk).chunk(2, dim=1)
        x = x + self.attn["proj"](self.kernels.attention(q, k, v, images, images, False).flatten(1))
        return x + self.mlp["linear_fc2"](F.gelu(self.mlp["linear_fc1"](self.norm2(x)), approximate="tanh"))


class Merger(nn.Module):
    """Joins each 2 x 2 patches into one token of the language model."""

    def __init__(self, kernels: Kernels, config: VisionConfig) -> None:
        super().__init__()
        self.width = config.hidden_size * config.spatial_merge_size**2
        self.norm = LayerNorm(config.hidden_size)
        self.linear_fc1 = Linear(kernels.linear, self.width, self.width, bias=True)
        self.linear_fc2 = Linear(kernels.linear, self.width, config.out_hidden_size, bias=True)

    def forward(self, normed: Tensor) -> Tensor:
        # The exact GELU, where the blocks use the tanh form.
        return self.linear_fc2(F.gelu(self.linear_fc1(normed.view(-1, self.width))))


class VisionTower(nn.Module):
    def __init__(self, kernels: Kernels, config: VisionConfig) -> None:
        super().__init__()
        self.kernels, self.config = kernels, config
        kernel_size = (config.temporal_patch_size, config.patch_size, config.patch_size)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv3d(3, config.hidden_size, kernel_size, kernel_size)})
        self.pos_embed = nn.Embedding.from_pretrained(torch.empty(config.num_position_embeddings, config.hidden_size))
        self.blocks = nn.ModuleList(VisionBlock(kernels, config) for _ in range(config.depth))
        self.merger = Merger(kernels, config)

    def forward(self, patches: Tensor, token_grids: Sequence[tuple[int, int]]) -> list[EncodedImage]:
        x, images, rotation = self._embed(patches, token_grids)
        x = self._through(self.blocks[:EARLY_BLOCKS], x, images, rotation)
        early = _each_image(mean_and_deviation, x, images)
        x = self.merger.norm(self._through(self.blocks[EARLY_BLOCKS:], x, images, rotation))
        last = _each_image(lambda each: each.detach().mean(-2, dtype=torch.float32), x, images)
        embeddings = self.merger(x).split([rows * columns for rows, columns in token_grids])
        return list(map(EncodedImage, embeddings, early, last))

    def early_features(self, patches: Tensor, token_grids: Sequence[tuple[int, int]]) -> Tensor:
        x, images, rotation = self._embed(patches, token_grids)
        return _each_image(mean_and_deviation, self._through(self.blocks[:EARLY_BLOCKS], x, images, rotation), images)

    def _embed(self, patches: Tensor, token_grids: Sequence[tuple[int, int]]) -> tuple[Tensor, Segments, Rotation]:
        tables = {grid: self._position_tables(*grid) for grid in set(token_grids)}
        learned, angles = (torch.cat(parts) for parts in zip(*map(tables.__getitem__, token_grids), strict=True))
        images = Segments.of((len(tables[grid][0]) for grid in token_grids), patches.device)
        # A convolution whose kernel equals its stride is a matrix product.
        convolution = self.patch_embed["proj"]
        assert isinstance(convolution, nn.Conv3d)
        x = self.kernels.linear(patches, convolution.weight.flatten(1), convolution.bias)
        return x + learned.to(x.dtype), images, Rotation.by(angles)

    def _through(self, blocks: Iterable[nn.Module], x: Tensor, images: Segments, rotation: Rotation) -> Tensor:
        for block in blocks:
            x = block(x, images, rotation)
        return x

    def _position_tables(self, token_rows: int, token_columns: int) -> tuple[Tensor, Tensor]:
        """The learned position embedding and the rotary angles of each patch of one image."""
        config, table = self.config, self.pos_embed.weight
        merge, side = config.spatial_merge_size, math.isqrt(len(table))
        size = (token_rows * merge, token_columns * merge)
        square = table.float().view(1, side, side, -1).permute(0, 3, 1, 2)
        learned = F.interpolate(square, size, mode="bilinear", align_corners=True)[0].permute(1, 2, 0)
        places = torch.cartesian_prod(*(torch.arange(count, device=table.device) for count in size))
        pairs_per_axis = config.hidden_size // config.num_heads // 4
        angles = places[..., None] * frequencies(pairs_per_axis, config.rope_parameters.rope_theta, table.device)

        def in_token_order(by_row: Tensor) -> Tensor:
            return by_row.reshape(token_rows, merge, token_columns, merge, -1).transpose(1, 2).flatten(0, 3)

        return in_token_order(learned), in_token_order(angles)


def _each_image(pool: Callable[[Tensor], Tensor], x: Tensor, images: Segments) -> Tensor:
    """[images, features]. Chips of one size, the usual case, take one call for all."""
    if len(set(images.lengths)) == 1:
        return pool(x.unflatten(0, (len(images.lengths), -1)))
    return torch.stack([pool(image) for image in x.split(images.lengths)])
