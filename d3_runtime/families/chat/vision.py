"""SmolVLM's vision tower, on square images of one size. Attribute names are those of the weights."""

import functools
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from d3_runtime.families.chat.config import VisionConfig
from d3_runtime.kernels.segments import Segments
from d3_runtime.local.features import mean_and_deviation
from d3_runtime.local.parts import LayerNorm, Toolkit
from d3_runtime.protocol.features import EARLY_BLOCKS
from d3_runtime.protocol.stopping import stop_if_unwanted


class Embeddings(nn.Module):
    def __init__(self, toolkit: Toolkit, config: VisionConfig) -> None:
        super().__init__()
        self.config = config
        self.patch_embedding = toolkit.patch_projection((3, config.patch_size, config.patch_size), config.hidden_size)
        table = torch.empty(config.patches_across**2, config.hidden_size)
        self.position_embedding = nn.Embedding.from_pretrained(table)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Each patch's content and its position's embedding, for `pixels` [images, 3, side, side]."""
        size = self.config.patch_size
        across = pixels.shape[-1] // size
        blocks = pixels[..., : across * size, : across * size].reshape(len(pixels), 3, across, size, across, size)
        patches = blocks.permute(0, 2, 4, 1, 3, 5).reshape(-1, 3 * size * size)
        # A smaller image spreads its patches over the whole learned grid.
        learned_across = self.config.patches_across
        places = torch.arange(across, device=pixels.device) * learned_across // across
        positions = self.position_embedding((places[:, None] * learned_across + places).flatten())
        return self.patch_embedding(patches), positions.repeat(len(pixels), 1)


class VisionBlock(nn.Module):
    """The hidden state comes and goes as two terms, `x` and `residual`, which the norm that reads them adds."""

    def __init__(self, toolkit: Toolkit, config: VisionConfig) -> None:
        super().__init__()
        self.kernels = toolkit.kernels
        self.shape = config.attention
        width, inner = config.hidden_size, config.intermediate_size
        linear = functools.partial(toolkit.linear, bias=True)
        self.layer_norm1 = LayerNorm(self.kernels, width, config.layer_norm_eps)
        self.layer_norm2 = LayerNorm(self.kernels, width, config.layer_norm_eps)
        projections = ("k_proj", "v_proj", "q_proj", "out_proj")
        self.self_attn = nn.ModuleDict({name: linear(width, width) for name in projections})
        self.mlp = nn.ModuleDict({"fc1": linear(width, inner), "fc2": linear(inner, width)})

    def forward(self, x: Tensor, residual: Tensor, images: Segments) -> tuple[Tensor, Tensor]:
        x, residual = self.layer_norm1.of_sum(x, residual)
        heads = (len(x), self.shape.heads, self.shape.size)
        q, k, v = (self.self_attn[name](x).view(heads) for name in ("q_proj", "k_proj", "v_proj"))
        x = self.self_attn["out_proj"](self.kernels.attention(q, k, v, images, images, False).flatten(1))
        x, residual = self.layer_norm2.of_sum(x, residual)
        return self.mlp["fc2"](self.kernels.gelu(self.mlp["fc1"](x))), residual


class VisionTower(nn.Module):
    def __init__(self, toolkit: Toolkit, config: VisionConfig) -> None:
        super().__init__()
        self.embeddings = Embeddings(toolkit, config)
        blocks = nn.ModuleList(VisionBlock(toolkit, config) for _ in range(config.num_hidden_layers))
        self.encoder = nn.ModuleDict({"layers": blocks})
        self.post_layernorm = LayerNorm(toolkit.kernels, config.hidden_size, config.layer_norm_eps)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """[images, patches, width] after the last norm, and each image's early features."""
        x, residual, early = self._early(pixels)
        x, residual = _through(self._blocks[EARLY_BLOCKS:], x, residual, len(pixels))
        normed, _ = self.post_layernorm.of_sum(x, residual)
        return normed.unflatten(0, (len(pixels), -1)), early

    def early_features(self, pixels: Tensor) -> Tensor:
        _, _, early = self._early(pixels)
        return early

    @property
    def _blocks(self) -> list[nn.Module]:
        return list(self.encoder["layers"].children())

    def _early(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, residual = self.embeddings(pixels)
        x, residual = _through(self._blocks[:EARLY_BLOCKS], x, residual, len(pixels))
        return x, residual, mean_and_deviation((residual + x).unflatten(0, (len(pixels), -1)))


class Connector(nn.Module):
    """Joins each square of patches into one token of the language model."""

    def __init__(self, toolkit: Toolkit, config: VisionConfig, side: int, width: int) -> None:
        super().__init__()
        self.side = side
        self.tokens_across = config.patches_across // side
        self.modality_projection = nn.ModuleDict({"proj": toolkit.linear(config.hidden_size * side**2, width)})

    def forward(self, patches: Tensor) -> Tensor:
        """[images, patches, width] to [images, tokens, the language model's width]."""
        across, side = self.tokens_across, self.side
        squares = patches.reshape(len(patches), across, side, across, side, -1).transpose(2, 3)
        return self.modality_projection["proj"](squares.reshape(len(patches), across**2, -1))


def _through(blocks: Iterable[nn.Module], x: Tensor, residual: Tensor, image_count: int) -> tuple[Tensor, Tensor]:
    images = Segments.of([len(x) // image_count] * image_count, x.device)
    for block in blocks:
        stop_if_unwanted()
        x, residual = block(x, residual, images)
    return x, residual
