"""The whole network of a SmolVLM checkpoint. Attribute names are those of the weights."""

from dataclasses import replace

import torch
from torch import nn

from d3_runtime.families.chat.config import ChatConfig
from d3_runtime.families.chat.decoder import Decoder
from d3_runtime.families.chat.vision import Connector, VisionTower
from d3_runtime.local.parts import Toolkit


class Backbone(nn.Module):
    def __init__(self, toolkit: Toolkit, config: ChatConfig) -> None:
        super().__init__()
        self.vision_model = VisionTower(toolkit, config.vision_config)
        self.connector = Connector(toolkit, config.vision_config, config.scale_factor, config.text_config.hidden_size)
        self.text_model = Decoder(toolkit, config.text_config)


class Network(nn.Module):
    def __init__(self, toolkit: Toolkit, config: ChatConfig) -> None:
        """Shapes only."""
        super().__init__()
        text = config.text_config
        # In 16 bits, logits near 20 would be rounded to the nearest eighth.
        for_logits = replace(toolkit, dtype=torch.float32)
        with torch.device("meta"):
            self.model = Backbone(toolkit, config)
            self.lm_head = for_logits.linear(text.hidden_size, text.vocab_size)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.model.text_model.embed_tokens
