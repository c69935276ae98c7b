"""One Qwen3.5 decoder layer, on [tokens, hidden]. Attribute names are those of the published weights."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from d3_runtime.families.hybrid.config import TextConfig
from d3_runtime.families.hybrid.layout import Layout
from d3_runtime.families.hybrid.packing import Pack
from d3_runtime.families.hybrid.rotary import Rotation
from d3_runtime.kernels import Kernels, Linear


class RMSNorm(nn.Module):
    def __init__(self, kernels: Kernels, size: int, eps: float) -> None:
        super().__init__()
        self.kernels, self.eps = kernels, eps
        self.weight = nn.Parameter(torch.empty(size))

    @cached_property
    def scale(self) -> Tensor:
        # The weight is stored as an offset from 1, and the sum does not fit in bfloat16.
        return 1 + self.weight.detach().float()

    def forward(self, x: Tensor) -> Tensor:
        return self.kernels.rms_norm(x, self.scale, self.eps)


class GatedRMSNorm(RMSNorm):
    def forward(self, x: Tensor, gate: Tensor) -> Tensor:  # type: ignore[override]
        # Unlike every other norm of the decoder, this one stores its scale as it is.
        return self.kernels.gated_rms_norm(x, gate, self.weight, self.eps)


class Paired(nn.Module):
    """A module with two projections of one input that have the same shape, and so can be one batched product."""

    PAIR: ClassVar[tuple[str, str]]
    stacked: Tensor | None = None

    def fuse(self) -> None:
        """Saves a launch. One wide product would too, but its halves would have to be copied apart for FLA."""
        pair = [getattr(self, name) for name in self.PAIR]
        if all(each.bias is None for each in pair):
            self.stacked = torch.stack([each.weight for each in pair])
            for each, view in zip(pair, self.stacked, strict=True):
                each.weight = nn.Parameter(view, requires_grad=False)

    def both(self, x: Tensor) -> Sequence[Tensor]:
        if self.stacked is None:
            return [getattr(self, name)(x) for name in self.PAIR]
        return torch.bmm(x.expand(2, -1, -1), self.stacked.mT).unbind()


class MLP(Paired):
    PAIR = ("gate_proj", "up_proj")

    def __init__(self, kernels: Kernels, config: TextConfig) -> None:
        super().__init__()
        self.kernels = kernels
        self.gate_proj = Linear(kernels.linear, config.hidden_size, config.intermediate_size)
        self.up_proj = Linear(kernels.linear, config.hidden_size, config.intermediate_size)
        self.down_proj = Linear(kernels.linear, config.intermediate_size, config.hidden_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(self.kernels.swiglu(*self.both(x)))


class DeltaNet(Paired):
    PAIR = ("in_proj_a", "in_proj_b")

    def __init__(self, kernels: Kernels, config: TextConfig) -> None:
        super().__init__()
        self.kernels = kernels
        heads = config.linear_num_value_heads
        self.key_size, self.value_size = config.linear_key_head_dim, config.linear_value_head_dim
        keys, values = config.linear_num_key_heads * self.key_size, heads * self.value_size
        self.widths = [keys, keys, values]
        channels = sum(self.widths)
        project = partial(Linear, kernels.linear, config.hidden_size)
        self.in_proj_qkv, self.in_proj_z = project(channels), project(values)
        self.in_proj_a, self.in_proj_b = project(heads), project(heads)
        self.conv1d = nn.Conv1d(channels, channels, config.linear_conv_kernel_dim, groups=channels, bias=False)
        self.A_log, self.dt_bias = nn.Parameter(torch.empty(heads)), nn.Parameter(torch.empty(heads))
        self.norm = GatedRMSNorm(kernels, self.value_size, config.rms_norm_eps)
        self.out_proj = Linear(kernels.linear, values, config.hidden_size)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        q, k, v = layout.convolve(self.kernels, self.in_proj_qkv(x), self.conv1d.weight[:, 0]).split(self.widths, -1)
        q, k, v = _heads(q, self.key_size), _heads(k, self.key_size), _heads(v, self.value_size)
        out = layout.recur(self.kernels, (q, k, v, *self.both(x)), (self.A_log, self.dt_bias))
        return self.out_proj(self.norm(out, _heads(self.in_proj_z(x), self.value_size)).flatten(1))


class Attention(Paired):
    PAIR = ("k_proj", "v_proj")

    def __init__(self, kernels: Kernels, config: TextConfig) -> None:
        super().__init__()
        self.kernels, self.size = kernels, config.head_dim
        queries, keys = config.num_attention_heads * self.size, config.num_key_value_heads * self.size
        linear = partial(Linear, kernels.linear, bias=config.attention_bias)
        self.q_proj = linear(config.hidden_size, 2 * queries)  # for each head its query, then its output gate
        self.k_proj, self.v_proj = linear(config.hidden_size, keys), linear(config.hidden_size, keys)
        self.o_proj = linear(queries, config.hidden_size)
        self.q_norm = RMSNorm(kernels, self.size, config.rms_norm_eps)
        self.k_norm = RMSNorm(kernels, self.size, config.rms_norm_eps)

    def forward(self, x: Tensor, layout: Layout, rotation: Rotation) -> Tensor:
        q, gate = self._queries(x, rotation)
        return self._output(layout.attend(self.kernels, q, *self._keys_and_values(x, rotation)), gate)

    def at_last_tokens(self, x: Tensor, layout: Layout, rotation: Rotation, last: Tensor, pack: Pack) -> Tensor:
        """Only the rows `last`. A prompt's last token sees all of it in either attention mode."""
        q, gate = self._queries(x[last], rotation.at(last))
        k, v = map(layout.whole_prompts, self._keys_and_values(x, rotation))
        return self._output(self.kernels.attention(q, k, v, pack.last_tokens, pack.flat.prompts, False), gate)

    def _queries(self, x: Tensor, rotation: Rotation) -> tuple[Tensor, Tensor]:
        q, gate = _heads(self.q_proj(x), 2 * self.size).chunk(2, dim=-1)
        return rotation.apply(self.q_norm(q)), gate

    def _keys_and_values(self, x: Tensor, rotation: Rotation) -> tuple[Tensor, Tensor]:
        k, v = (_heads(each, self.size) for each in self.both(x))
        return rotation.apply(self.k_norm(k)), v

    def _output(self, attended: Tensor, gate: Tensor) -> Tensor:
        return self.o_proj((attended * gate.sigmoid()).flatten(1))


class DecoderLayer(nn.Module):
    def __init__(self, kernels: Kernels, config: TextConfig, layer_type: str) -> None:
        super().__init__()
        self.attends = layer_type == "full_attention"
        if self.attends:
            self.self_attn = Attention(kernels, config)
        else:
            self.linear_attn = DeltaNet(kernels, config)
        self.mlp = MLP(kernels, config)
        self.input_layernorm = RMSNorm(kernels, config.hidden_size, config.rms_norm_eps)
        self.post_attention_layernorm = RMSNorm(kernels, config.hidden_size, config.rms_norm_eps)

    def forward(self, x: Tensor, layout: Layout, rotation: Rotation) -> Tensor:
        normed = self.input_layernorm(x)
        x = x + (self.self_attn(normed, layout, rotation) if self.attends else self.linear_attn(normed, layout))
        return x + self.mlp(self.post_attention_layernorm(x))

    def at_last_tokens(self, x: Tensor, layout: Layout, rotation: Rotation, pack: Pack) -> Tensor:
        """[prompts, hidden]. The other tokens only supply keys and values."""
        last = layout.whole_prompts(torch.arange(len(x), device=x.device))[pack.flat.prompts.offsets[1:] - 1]
        if not self.attends:
            return self(x, layout, rotation)[last]
        x = x[last] + self.self_attn.at_last_tokens(self.input_layernorm(x), layout, rotation, last, pack)
        return x + self.mlp(self.post_attention_layernorm(x))


def _heads(x: Tensor, size: int) -> Tensor:
    return x.unflatten(-1, (-1, size))
