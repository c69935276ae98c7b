"""SmolVLM's language model, a Llama, on a tree of tokens. Attribute names are those of the weights."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from d3_runtime.families.chat.config import TextConfig
from d3_runtime.kernels.rotation import Rotation
from d3_runtime.local.parts import GatedMLP, RMSNorm, Toolkit, rotary_frequencies
from d3_runtime.protocol.stopping import stop_if_unwanted


class Context(NamedTuple):
    """What every layer of a pass shares."""

    sees: Tensor  # [new tokens, past and new tokens] bool
    rotation: Rotation


class Attention(nn.Module):
    def __init__(self, toolkit: Toolkit, config: TextConfig) -> None:
        super().__init__()
        self.kernels = toolkit.kernels
        heads, key_heads, self.size, _ = config.attention
        hidden, bias = config.hidden_size, config.attention_bias
        self.q_proj = toolkit.linear(hidden, heads * self.size, bias)
        self.k_proj = toolkit.linear(hidden, key_heads * self.size, bias)
        self.v_proj = toolkit.linear(hidden, key_heads * self.size, bias)
        self.o_proj = toolkit.linear(heads * self.size, hidden, bias)

    def forward(self, x: Tensor, context: Context, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """The output, and the keys and values [2, past and new tokens, heads, size]."""
        heads = (len(x), -1, self.size)
        q = self.kernels.rotate(self.q_proj(x).view(heads), context.rotation)
        k = self.kernels.rotate(self.k_proj(x).view(heads), context.rotation)
        keys_and_values = torch.stack([k, self.v_proj(x).view(heads)])
        if past is not None:
            keys_and_values = torch.cat([past, keys_and_values], dim=1)
        q, k, v = (each.transpose(0, 1)[None] for each in (q, *keys_and_values))
        # A GPU's fused kernels do not take a mask together with shared heads.
        k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], dim=1) for each in (k, v))
        out = F.scaled_dot_product_attention(q, k, v, attn_mask=context.sees)
        return self.o_proj(out[0].transpose(0, 1).flatten(1)), keys_and_values


class DecoderLayer(nn.Module):
    def __init__(self, toolkit: Toolkit, config: TextConfig) -> None:
        super().__init__()
        self.self_attn = Attention(toolkit, config)
        self.mlp = GatedMLP(toolkit, config.hidden_size, config.intermediate_size)
        self.input_layernorm = RMSNorm(toolkit.kernels, config.hidden_size, config.rms_norm_eps)
        self.post_attention_layernorm = RMSNorm(toolkit.kernels, config.hidden_size, config.rms_norm_eps)

    def forward(
        self, x: Tensor, residual: Tensor, context: Context, past: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        x, residual = self.input_layernorm.of_sum(x, residual)
        x, keys_and_values = self.self_attn(x, context, past)
        x, residual = self.post_attention_layernorm.of_sum(x, residual)
        return self.mlp(x), residual, keys_and_values


class Decoder(nn.Module):
    def __init__(self, toolkit: Toolkit, config: TextConfig) -> None:
        super().__init__()
        self.config = config
        self.dtype = toolkit.dtype
        self.embed_tokens = nn.Embedding.from_pretrained(torch.empty(config.vocab_size, config.hidden_size))
        self.layers = nn.ModuleList(DecoderLayer(toolkit, config) for _ in range(config.num_hidden_layers))
        self.norm = RMSNorm.in_plain_torch(config.hidden_size, config.rms_norm_eps)

    def forward(self, embedded: Tensor, sees: Tensor, past: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """[new tokens, hidden] float32 after the final norm, and each layer's keys and values.

        `past` is [layers, 2, past tokens, heads, size]. A token's position is the number of its ancestors.
        """
        positions = sees.sum(1) - 1
        frequencies = rotary_frequencies(self.config.attention.rotary_pairs, self.config.rope_theta, sees.device)
        context = Context(sees, Rotation.by(positions[:, None] * frequencies))
        x = embedded.to(self.dtype)
        residual = torch.zeros_like(x, dtype=torch.float32)
        by_layer = []
        for depth, layer in enumerate(self.layers):
            stop_if_unwanted()
            x, residual, keys_and_values = layer(x, residual, context, None if past is None else past[depth])
            by_layer.append(keys_and_values)
        return self.norm(residual + x), by_layer
