"""The whole network of a d3 checkpoint."""

import torch
from safetensors.torch import load_file
from torch import nn

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.families.hybrid.config import BackboneConfig
from d3_runtime.families.hybrid.decoder import Decoder
from d3_runtime.families.hybrid.layers import Paired
from d3_runtime.families.hybrid.vision import VisionTower
from d3_runtime.kernels import Kernels
from d3_runtime.local.placement import Placement
from d3_runtime.local.weights import assign_weights, read_backbone
from d3_runtime.protocol.request import MAX_OPTIONS


class Network(nn.Module):
    def __init__(self, kernels: Kernels, config: BackboneConfig, causal: bool) -> None:
        """Shapes only, until `load` hands over the tensors."""
        super().__init__()
        with torch.device("meta"):
            self.visual = VisionTower(kernels, config.vision_config)
            self.language_model = Decoder(kernels, config.text_config, causal)
            self.readout = nn.Linear(config.text_config.hidden_size, MAX_OPTIONS, bias=False)

    def load(self, checkpoint: Checkpoint, placement: Placement) -> "Network":
        weights = read_backbone(checkpoint, self, placement)
        for name, tensor in load_file(checkpoint.path("readout.safetensors")).items():
            weights[f"readout.{name}"] = tensor.to(placement.device, torch.float32)
        assign_weights(self, weights, checkpoint.name)
        del weights  # or fusing would hold each pair twice
        if placement.device.type == "cuda" and not placement.training:
            self.fuse()
        return self

    def fuse(self) -> None:
        for module in self.modules():
            if isinstance(module, Paired):
                module.fuse()
