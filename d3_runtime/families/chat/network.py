"""transformers' own SmolVLM modules, around our linear layer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Idefics3Config, Idefics3ForConditionalGeneration

from d3_runtime.kernels.linear import Linear
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.stopping import stop_if_unwanted


def new_network(config: Idefics3Config, placement: Placement, kernel: Callable[..., Tensor]) -> Any:
    with torch.device("meta"):
        network = Idefics3ForConditionalGeneration(config)
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                # In 16 bits, logits near 20 would be rounded to the nearest eighth.
                dtype = torch.float32 if child is network.lm_head else placement.dtype
                setattr(
                    module, name, Linear(kernel, dtype, child.in_features, child.out_features, child.bias is not None)
                )
    # Rotary frequencies are computed, not stored, so they would stay on the meta device.
    text_model = network.model.text_model
    text_model.rotary_emb = type(text_model.rotary_emb)(config.text_config).to(placement.device)
    for layer in [*network.model.vision_model.encoder.layers, *text_model.layers]:
        layer.register_forward_pre_hook(_before_a_layer)
    return network


def _before_a_layer(layer: nn.Module, inputs: Any) -> None:
    stop_if_unwanted()
