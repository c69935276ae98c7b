"""One Qwen3.5 decoder layer, on [tokens, hidden]. Attribute names are those of the published weights."""

from functools import cached_property

import torch
from torch import Tensor, nn

from d3_runtime.families.hybrid.config import TextConfig
from d3_runtime.families.hybrid.layout import Layout, take
from d3_runtime.kernels.rotation import Rotation
from d3_runtime.local.parts import GatedMLP, Norm, Paired, RMSNorm, Toolkit


class OffsetRMSNorm(RMSNorm):
    @cached_property
    def scale(self) -> Tensor:
        """Qwen3.5 stores the weight as an offset from 1."""
        return 1 + self.weight.detach()


class GatedRMSNorm(Norm):
    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        # Unlike every other norm of the decoder, this one stores its scale as it is.
        return self.kernels.gated_rms_norm(x, gate, self.weight, self.eps)


class DeltaNet(Paired):
    PAIR = ("in_proj_a", "in_proj_b")

    def __init__(self, toolkit: Toolkit, config: TextConfig) -> None:
        super().__init__()
        self.kernels = toolkit.kernels
        self.shape = shape = config.delta
        channels, values = sum(shape.widths), shape.heads * shape.size
        self.in_proj_qkv = toolkit.linear(config.hidden_size, channels)
        self.in_proj_z = toolkit.linear(config.hidden_size, values)
        self.in_proj_a = toolkit.linear(config.hidden_size, shape.heads)
        self.in_proj_b = toolkit.linear(config.hidden_size, shape.heads)
        self.conv1d = nn.ParameterDict({"weight": torch.empty(channels, 1, shape.taps)})
        self.A_log = nn.Parameter(torch.empty(shape.heads))
        self.dt_bias = nn.Parameter(torch.empty(shape.heads))
        self.norm = GatedRMSNorm(self.kernels, shape.size, config.rms_norm_eps)
        self.out_proj = toolkit.linear(values, config.hidden_size)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        shape = self.shape
        q, k, v = layout.convolve(self.kernels, self.in_proj_qkv(x), self.conv1d["weight"].squeeze(1), shape.widths)
        per_token = (_heads(q, shape.key_size), _heads(k, shape.key_size), _heads(v, shape.size), *self.both(x))
        out = layout.recur(self.kernels, per_token, (self.A_log, self.dt_bias))
        gate = _heads(self.in_proj_z(x), shape.size)
        return self.out_proj(self.norm(out, gate).flatten(1))


class Attention(Paired):
    PAIR = ("k_proj", "v_proj")

    def __init__(self, toolkit: Toolkit, config: TextConfig) -> None:
        super().__init__()
        self.kernels = toolkit.kernels
        self.size = config.head_dim
        hidden, bias = config.hidden_size, config.attention_bias
        queries, keys = config.num_attention_heads * self.size, config.num_key_value_heads * self.size
        self.q_proj = toolkit.linear(hidden, 2 * queries, bias)  # for each head its query, then its output gate
        self.k_proj = toolkit.linear(hidden, keys, bias)
        self.v_proj = toolkit.linear(hidden, keys, bias)
        self.o_proj = toolkit.linear(queries, hidden, bias)
        self.q_norm = OffsetRMSNorm(self.kernels, self.size, config.rms_norm_eps)
        self.k_norm = OffsetRMSNorm(self.kernels, self.size, config.rms_norm_eps)

    def forward(self, x: Tensor, layout: Layout, rotation: Rotation) -> Tensor:
        q, gate = self._queries(x, rotation)
        k, v = self._keys_and_values(x, rotation)
        return self._output(layout.attend(self.kernels, q, k, v), gate)

    def at_last_tokens(self, x: Tensor, layout: Layout, rotation: Rotation) -> Tensor:
        """A prompt's last token sees all of it in every attention mode."""
        last = layout.endings.rows
        q, gate = self._queries(take(x, last), Rotation(take(rotation.cos, last), take(rotation.sin, last)))
        k, v = map(layout.whole_prompts, self._keys_and_values(x, rotation))
        return self._output(self.kernels.attention(q, k, v, layout.endings.queries, layout.endings.keys, False), gate)

    def _queries(self, x: Tensor, rotation: Rotation) -> tuple[Tensor, Tensor]:
        q, gate = _heads(self.q_proj(x), 2 * self.size).chunk(2, dim=-1)
        return self.kernels.rotate(self.q_norm(q), rotation), gate

    def _keys_and_values(self, x: Tensor, rotation: Rotation) -> tuple[Tensor, Tensor]:
        k, v = (_heads(each, self.size) for each in self.both(x))
        return self.kernels.rotate(self.k_norm(k), rotation), v

    def _output(self, attended: Tensor, gate: Tensor) -> Tensor:
        return self.o_proj(self.kernels.sigmoid_gate(gate, attended).flatten(1))


class DecoderLayer(nn.Module):
    """The hidden state comes and goes as two terms: the latest output `x`, and the float32 sum of all before it.

    They are added by the norm that reads them, which saves a pass over both.
    """

    def __init__(self, toolkit: Toolkit, config: TextConfig, layer_type: str) -> None:
        super().__init__()
        self.attends = layer_type == "full_attention"
        if self.attends:
            self.self_attn = Attention(toolkit, config)
        else:
            self.linear_attn = DeltaNet(toolkit, config)
        self.mlp = GatedMLP(toolkit, config.hidden_size, config.intermediate_size)
        self.input_layernorm = OffsetRMSNorm(toolkit.kernels, config.hidden_size, config.rms_norm_eps)
        self.post_attention_layernorm = OffsetRMSNorm(toolkit.kernels, config.hidden_size, config.rms_norm_eps)

    def forward(self, x: Tensor, residual: Tensor, layout: Layout, rotation: Rotation) -> tuple[Tensor, Tensor]:
        x, residual = self.input_layernorm.of_sum(x, residual)
        x = self.self_attn(x, layout, rotation) if self.attends else self.linear_attn(x, layout)
        x, residual = self.post_attention_layernorm.of_sum(x, residual)
        return self.mlp(x), residual

    def at_last_tokens(self, x: Tensor, residual: Tensor, layout: Layout, rotation: Rotation) -> tuple[Tensor, Tensor]:
        """One row for each prompt. The other tokens only supply keys and values."""
        x, residual = self.input_layernorm.of_sum(x, residual)
        if self.attends:
            x = self.self_attn.at_last_tokens(x, layout, rotation)
        else:
            x = take(self.linear_attn(x, layout), layout.endings.rows)
        x, residual = self.post_attention_layernorm.of_sum(x, take(residual, layout.endings.rows))
        return self.mlp(x), residual


def _heads(x: Tensor, size: int) -> Tensor:
    return x.view(len(x), -1, size)
