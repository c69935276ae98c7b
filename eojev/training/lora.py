"""LoRA adapters on the engine's own network."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners.lora import LoraLayer
from torch import nn
from torch.utils.checkpoint import checkpoint

from d3_runtime import Trainable
from eojev.core.errors import InputError


class Adapters:
    def __init__(self, model: Trainable, ranks: Mapping[str, int], seed: int) -> None:
        """Changes `model` in place. The readout, the embeddings and the norms stay frozen."""
        self._model = model
        network = model.network
        modules = dict(network.named_modules())
        trained = {part: prefix for part, prefix in model.PARTS.items() if ranks[part]}
        part_of = {}
        for part, prefix in trained.items():
            for name, module in modules.items():
                if name.startswith(f"{prefix}.") and isinstance(module, nn.Linear):
                    part_of[name] = part
        if not part_of:
            raise InputError("every rank is 0, so there is nothing to train")
        rank_of = {f"{re.escape(prefix)}\\..*": ranks[part] for part, prefix in trained.items()}
        alphas = {pattern: 2 * rank for pattern, rank in rank_of.items()}
        config = peft.LoraConfig(target_modules=list(part_of), rank_pattern=rank_of, alpha_pattern=alphas)
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            peft.inject_adapter_in_model(config, network)
        self._layers: dict[str, Any] = {
            name: each for name, each in network.named_modules() if isinstance(each, LoraLayer)
        }
        self.parameters: dict[str, nn.Parameter] = {}
        self.by_part: dict[str, list[nn.Parameter]] = {}
        for name, layer in self._layers.items():
            for side, matrix in (("A", layer.lora_A), ("B", layer.lora_B)):
                # They start in the dtype of the weights, and a bfloat16 would swallow small updates.
                weight = matrix.float()["default"].weight
                self.parameters[f"{name}.{side}"] = weight
                self.by_part.setdefault(part_of[name], []).append(weight)
        for prefix in (model.PARTS["text"], model.PARTS["vision"]):
            for layer in modules[prefix]:
                layer.forward = functools.partial(_checkpointed, layer.forward)

    @contextlib.contextmanager
    def switched_off(self) -> Iterator[None]:
        for layer in self._layers.values():
            layer.enable_adapters(False)
        try:
            yield
        finally:
            for layer in self._layers.values():
                layer.enable_adapters(True)

    def write_merged(self, folder: Path, name: str) -> None:
        changes = {
            f"{path}.weight": functools.partial(layer.get_delta_weight, "default")
            for path, layer in self._layers.items()
        }
        with torch.no_grad():
            self._model.save_changed(folder, name, changes)


def _checkpointed(forward: Any, *arguments: Any, **options: Any) -> Any:
    """Keeps only a layer's input, and computes the rest again on the way back."""
    if not torch.is_grad_enabled():
        return forward(*arguments, **options)
    return checkpoint(forward, *arguments, use_reentrant=False, **options)
