"""Networks that transformers itself loads, with our matrix products in place of its own."""

import contextlib
import textwrap
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModel
from transformers.utils import logging as transformers_logging

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.kernels.cpu import products
from d3_runtime.kernels.linear import Linear
from d3_runtime.kernels.selection import select_linear
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.errors import CheckpointError


def read_config(checkpoint: Checkpoint) -> Any:
    checkpoint.read_json("config.json")
    with through_transformers(checkpoint):
        return AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)


def load_network(checkpoint: Checkpoint, config: Any, placement: Placement) -> Any:
    """`config` may describe only a part of the checkpoint, such as the first blocks of its vision tower."""
    if placement.quantize:
        raise CheckpointError(f"{checkpoint.name} has no language model to quantise; load it without quantize")
    checkpoint.fetch_weights()
    with through_transformers(checkpoint):
        network, report = AutoModel.from_pretrained(
            checkpoint.folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    # transformers fills what is missing with random numbers. A classifier has no pooler, but nothing reads that.
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
        raise CheckpointError(f"the checkpoint {checkpoint.name} lacks {len(missing)} tensors, such as {missing[0]}")
    network.requires_grad_(False).eval().to(placement.device)
    for module in list(network.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear:
                setattr(module, name, _our_linear(child, placement))
    return network


@contextlib.contextmanager
def through_transformers(checkpoint: Checkpoint) -> Iterator[None]:
    """Without its bars and its report of the tensors that we leave out, and with its failures as ours."""
    verbosity, shows_bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    if shows_bars:
        transformers_logging.disable_progress_bar()
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError, ImportError, OSError, RuntimeError) as error:
        reason = textwrap.shorten(str(error), 200, placeholder="...")
        raise CheckpointError(f"transformers cannot run {checkpoint.name}: {reason}") from error
    finally:
        transformers_logging.set_verbosity(verbosity)
        if shows_bars:
            transformers_logging.enable_progress_bar()


def _our_linear(stock: nn.Linear, placement: Placement) -> Linear:
    kernel = select_linear(placement)
    linear = Linear(kernel, placement.dtype, stock.in_features, stock.out_features)
    linear.weight = stock.weight  # Some modules read it themselves.
    if stock.bias is not None:
        linear.bias = nn.Parameter(stock.bias.to(placement.dtype), requires_grad=False)
    is_packed = kernel is products.linear
    linear.hold(products.pack(stock.weight, placement.dtype) if is_packed else stock.weight.to(placement.dtype))
    return linear
