"""The language model: packed prompts in, each prompt's last hidden state out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from d3_runtime.families.hybrid.config import TextConfig
from d3_runtime.families.hybrid.layers import DecoderLayer
from d3_runtime.families.hybrid.layout import take
from d3_runtime.families.hybrid.packing import Pack
from d3_runtime.families.hybrid.parts import RMSNorm, Toolkit
from d3_runtime.kernels.rotation import Rotation
from d3_runtime.kernels.selection import Kernels
from d3_runtime.kernels.transfer import upload


class Decoder(nn.Module):
    def __init__(self, toolkit: Toolkit, config: TextConfig, state_sees_question: bool) -> None:
        super().__init__()
        self.dtype = toolkit.dtype
        self.embed_tokens = nn.Embedding.from_pretrained(torch.empty(config.vocab_size, config.hidden_size))
        self.layers = nn.ModuleList(DecoderLayer(toolkit, config, kind) for kind in config.layer_types)
        # In plain torch, since it alone gives float32, and only a row for each prompt.
        self.norm = RMSNorm(Kernels(), config.hidden_size, config.rms_norm_eps)
        # A prefix is the same for every question only until a layer lets it look ahead at the question.
        looks_ahead = [kind == "full_attention" and state_sees_question for kind in config.layer_types]
        self.fork_depth = [*looks_ahead, True].index(True)

    def forward(self, pack: Pack, images: Sequence[Tensor]) -> Tensor:
        """[prompts, hidden] float32, after the final norm. `images` are the embeddings of `pack.pictures`."""
        words = upload(self.embed_tokens(pack.words).to(self.dtype), pack.sources.device)
        x = take(torch.cat([words, *images]), pack.sources)
        residual = torch.zeros_like(x, dtype=torch.float32)
        layout, rotation = pack.layout, Rotation.by(pack.angles)
        *body, final = self.layers
        for depth, layer in enumerate(body):
            if depth == self.fork_depth and layout is not pack.flat:
                x, residual = layout.whole_prompts(x), layout.whole_prompts(residual)
                rotation = Rotation.by(layout.whole_prompts(pack.angles))
                layout = pack.flat
            x, residual = layer(x, residual, layout, rotation)
        assert isinstance(final, DecoderLayer)
        x, residual = final.at_last_tokens(x, residual, layout, rotation, pack)
        return self.norm(residual + x)
