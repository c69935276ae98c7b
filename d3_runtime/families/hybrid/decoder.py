"""The language model: packed prompts in, each prompt's last hidden state out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from d3_runtime.families.hybrid.config import TextConfig
from d3_runtime.families.hybrid.layers import DecoderLayer, RMSNorm
from d3_runtime.families.hybrid.packing import Pack
from d3_runtime.families.hybrid.rotary import Rotation, text_rotation
from d3_runtime.kernels import Kernels


class Decoder(nn.Module):
    def __init__(self, kernels: Kernels, config: TextConfig, causal: bool) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding.from_pretrained(torch.empty(config.vocab_size, config.hidden_size))
        self.layers = nn.ModuleList(DecoderLayer(kernels, config, kind) for kind in config.layer_types)
        self.norm = RMSNorm(kernels, config.hidden_size, config.rms_norm_eps)
        # A prefix is the same for every question only until a layer lets it look ahead at the question.
        looks_ahead = [kind == "full_attention" and not causal for kind in config.layer_types]
        self.fork_depth = [*looks_ahead, True].index(True)

    def forward(self, pack: Pack, images: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
        """[prompts, hidden], after the final norm. `images` are the embeddings of `pack.pictures`."""
        x = self.embed_tokens(pack.ids).to(dtype)
        if images:
            x[pack.image_rows] = torch.cat(list(images))
        layout, rotation = pack.layout, text_rotation(pack.positions, self.config)
        *body, final = self.layers
        for depth, layer in enumerate(body):
            if depth == self.fork_depth:
                x, rotation = layout.whole_prompts(x), Rotation(*map(layout.whole_prompts, rotation))
                layout = pack.flat
            x = layer(x, layout, rotation)
        assert isinstance(final, DecoderLayer)
        return self.norm(final.at_last_tokens(x, layout, rotation, pack))
