"""transformers' own SmolVLM modules, around our linear layer and the checkpoint's mapped weights."""

from typing import Any

import torch
from torch import nn
from transformers import Idefics3Config, Idefics3ForConditionalGeneration

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.kernels import Linear, select_linear
from d3_runtime.local.placement import Placement
from d3_runtime.local.weights import assign_weights, read_backbone


def load_network(checkpoint: Checkpoint, config: Idefics3Config, placement: Placement) -> Any:
    with torch.device("meta"):
        network = Idefics3ForConditionalGeneration(config)
    kernel = select_linear(placement)
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, Linear(kernel, child.in_features, child.out_features, child.bias is not None))
    assign_weights(network, read_backbone(checkpoint, network, placement), checkpoint.name)
    # Rotary frequencies are computed, not stored, so they are still on the meta device.
    text_model = network.model.text_model
    text_model.rotary_emb = type(text_model.rotary_emb)(config.text_config).to(placement.device)
    return network
