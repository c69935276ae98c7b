"""The language model: packed prompts in, each prompt's last hidden state out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from d3_runtime.families.hybrid.config import TextConfig
from d3_runtime.families.hybrid.layers import DecoderLayer, OffsetRMSNorm
from d3_runtime.families.hybrid.layout import Layout, take
from d3_runtime.families.hybrid.packing import Pack
from d3_runtime.kernels.rotation import Rotation
from d3_runtime.kernels.transfer import upload
from d3_runtime.local.parts import Toolkit
from d3_runtime.protocol.stopping import stop_if_unwanted


class Decoder(nn.Module):
    def __init__(self, toolkit: Toolkit, config: TextConfig) -> None:
        super().__init__()
        self.dtype = toolkit.dtype
        self.embed_tokens = nn.Embedding.from_pretrained(torch.empty(config.vocab_size, config.hidden_size))
        self.layers = nn.ModuleList(DecoderLayer(toolkit, config, kind) for kind in config.layer_types)
        self.norm = OffsetRMSNorm.in_plain_torch(config.hidden_size, config.rms_norm_eps)
        # The first layer that could let a request's common prefix look ahead at the question.
        self.fork_depth = [*config.layer_types[:-1], "full_attention"].index("full_attention")

    def forward(self, pack: Pack, images: Sequence[Tensor]) -> Tensor:
        """[prompts, hidden] float32, after the final norm. `images` are the embeddings of `pack.pictures`."""
        words = upload(self.embed_tokens(pack.words).to(self.dtype), pack.sources.device)
        x = take(torch.cat([words, *images]), pack.sources)
        residual = torch.zeros_like(x, dtype=torch.float32)
        rotation = Rotation.by(pack.angles)
        for layer in self.layers[: self.fork_depth]:
            stop_if_unwanted()
            x, residual = layer(x, residual, pack.layout, rotation)
        if not pack.unshared:
            return self._after_the_fork(x, residual, pack.layout, rotation)
        groups = [
            self._after_the_fork(take(x, rows), take(residual, rows), flat, Rotation.by(take(pack.angles, rows)))
            for rows, flat in pack.unshared
        ]
        return torch.cat(groups)

    def _after_the_fork(self, x: Tensor, residual: Tensor, layout: Layout, rotation: Rotation) -> Tensor:
        *body, final = self.layers[self.fork_depth :]
        for layer in body:
            stop_if_unwanted()
            x, residual = layer(x, residual, layout, rotation)
        stop_if_unwanted()
        assert isinstance(final, DecoderLayer)
        x, residual = final.at_last_tokens(x, residual, layout, rotation)
        return self.norm(residual + x)
