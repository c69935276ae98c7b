"""Fills a network that has only shapes, with each tensor in the form that suits the device and its memory.

Linear layers hold nearly all the weights, and compute in the model's dtype. The table of token embeddings stays on the
host, mapped from its file, since a pass reads only its own rows. Everything else is small, and float32.
"""

import gc
import logging
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from d3_runtime.checkpoints.tensors import StoredTensors
from d3_runtime.kernels.cpu import products
from d3_runtime.kernels.int8 import Int8Matrix, Matrix
from d3_runtime.kernels.linear import Linear
from d3_runtime.local import memory
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.errors import CheckpointError

log = logging.getLogger(__name__)

STORED_BYTES = 2  # of a weight in a published checkpoint
# Beside the weights, a small pass and the libraries' workspaces need this much, and this share of the weights again.
WORKING_BYTES, WORKING_SHARE = 5e8, 0.1


class Weights:
    def __init__(self, network: Any, placement: Placement, text_layers: str) -> None:
        """Only the layers under `text_layers` are quantised. The vision tower is small, and heads read its features."""
        self._network = network
        self._placement = placement
        self._linears = {name: each for name, each in network.named_modules() if isinstance(each, Linear)}
        self._text_layers = {name for name in self._linears if name.startswith(f"{text_layers}.")}

    def check_room(self, model_name: str) -> None:
        """It needs only the shapes, so it can come before the download."""
        placement = self._placement
        needed = self._least_bytes(quantized=bool(placement.quantize))
        if needed > memory.free_bytes(placement.device):
            gc.collect()  # A model that the caller has dropped holds its weights until then.
        free = memory.free_bytes(placement.device)
        if needed <= free:
            return
        problem = f"{model_name} needs about {needed / 1e9:.1f} GB, and {placement.device} has {free / 1e9:.1f} GB free"
        in_8_bits = self._least_bytes(quantized=True)
        if in_8_bits <= free:
            way_out = f'With quantize="int8" (--quantize int8) it needs {in_8_bits / 1e9:.1f} GB, which fits'
        else:
            elsewhere = "" if placement.on_cpu else ', or device="cpu" (--device cpu)'
            way_out = f'Even in int8 it needs {in_8_bits / 1e9:.1f} GB; try the model "small", of 1 GB{elsewhere}'
        if placement.on_cpu and not placement.quantize:  # Mapped weights still work.
            log.warning("%s, so every pass will read weights from the disk. %s.", problem, way_out)
        else:
            raise CheckpointError(f"{problem}. {way_out}")

    def fill(self, stored: StoredTensors) -> None:
        placement = self._placement
        may_copy = not placement.quantize and self._bytes_as_multiplied() <= memory.spare_bytes(placement.device)
        embeddings = self._network.get_input_embeddings()
        modules = list(self._network.named_modules())
        for prefix, module in tqdm(modules, "Loading the weights", delay=3, leave=False, disable=None):
            if module is embeddings:
                _assign(module, "weight", stored.mapped(f"{prefix}.weight"))
            elif isinstance(module, Linear):
                module.hold(self._matrix(stored, prefix, may_copy))
                if module.bias is not None:
                    _assign(module, "bias", stored.read(f"{prefix}.bias").to(placement.device, module.dtype))
            else:
                for name, _ in list(module.named_parameters(recurse=False)):
                    _assign(module, name, stored.read(f"{prefix}.{name}").to(placement.device, torch.float32))
        self._network.requires_grad_(False).eval()

    def _matrix(self, stored: StoredTensors, layer: str, may_copy: bool) -> Matrix:
        """Without room for a copy, a matrix keeps its stored dtype, and each product widens what it reads."""
        linear, name, device = self._linears[layer], f"{layer}.weight", self._placement.device
        if self._placement.quantize and layer in self._text_layers:
            return Int8Matrix.of(stored.read(name), device)
        if self._placement.on_cpu and not may_copy:
            return stored.mapped(name).flatten(1)
        weight = stored.read(name).flatten(1)
        if linear.kernel is products.linear:
            return products.pack(weight, linear.dtype)
        would_grow = linear.dtype.itemsize > weight.itemsize
        return weight.to(device, weight.dtype if would_grow and not may_copy else linear.dtype)

    def _least_bytes(self, *, quantized: bool) -> float:
        weights = sum(
            Int8Matrix.bytes_for(linear.weight)
            if quantized and name in self._text_layers
            else STORED_BYTES * linear.weight.numel()
            for name, linear in self._linears.items()
        )
        return WORKING_BYTES + (1 + WORKING_SHARE) * weights

    def _bytes_as_multiplied(self) -> int:
        dtype = self._placement.dtype
        size = (products.product_dtype(dtype) if self._placement.on_cpu else dtype).itemsize
        return size * sum(linear.weight.numel() for linear in self._linears.values())


def _assign(module: nn.Module, name: str, tensor: Tensor) -> None:
    setattr(module, name, nn.Parameter(tensor, requires_grad=False))
