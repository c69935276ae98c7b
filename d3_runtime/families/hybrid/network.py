"""The whole network of a d3 checkpoint."""

from dataclasses import replace

import torch
from torch import nn

from d3_runtime.families.hybrid.config import BackboneConfig, DecisionConfig
from d3_runtime.families.hybrid.decoder import Decoder
from d3_runtime.families.hybrid.vision import VisionTower
from d3_runtime.local.parts import Paired, Toolkit
from d3_runtime.protocol.questions import MAX_OPTIONS


class Network(nn.Module):
    def __init__(self, toolkit: Toolkit, backbone: BackboneConfig, decision: DecisionConfig) -> None:
        """Shapes only."""
        super().__init__()
        text = backbone.text_config
        for_readout = replace(toolkit, dtype=getattr(torch, decision.readout_dtype))
        with torch.device("meta"):
            self.visual = VisionTower(toolkit, backbone.vision_config)
            self.language_model = Decoder(toolkit, text)
            self.readout = for_readout.linear(text.hidden_size, MAX_OPTIONS)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.language_model.embed_tokens

    def fuse(self) -> None:
        for module in self.modules():
            if isinstance(module, Paired):
                module.fuse()
                # The two matrices that it freed are too small for the allocator to reuse for the next pair.
                torch.cuda.empty_cache()
