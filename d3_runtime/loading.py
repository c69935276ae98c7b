"""The ways in. Torch and transformers are imported here, on first use."""

import os
from typing import TYPE_CHECKING, Any

from d3_runtime.checkpoint import Checkpoint
from d3_runtime.errors import CheckpointError
from d3_runtime.images import ImageReader, read_images

if TYPE_CHECKING:
    from d3_runtime.local import LocalModel


def load(
    name: str | os.PathLike[str],
    *,
    device: Any = None,
    dtype: Any = None,
    image_reader: ImageReader = read_images,
    **hub_options: Any,
) -> "LocalModel":
    """Load a Hub id or a folder. No code of the checkpoint's own is downloaded or run.

    `hub_options` are `revision`, `token`, `cache_dir`, `local_files_only` and `force_download`.
    """
    from d3_runtime.placement import Placement

    placement = Placement.choose(device, dtype)
    checkpoint = Checkpoint.find(name, **hub_options)
    model_type = checkpoint.read_json("config.json").get("model_type")
    if model_type == "qwen3_5":
        from d3_runtime.hybrid.model import HybridModel

        return HybridModel(checkpoint, placement, image_reader)
    if model_type == "idefics3":
        from d3_runtime.chat.model import ChatModel

        return ChatModel(checkpoint, placement, image_reader)
    raise CheckpointError(f"{name} is a {model_type!r} model; only d3 checkpoints and SmolVLM (idefics3) can be run")


def register(image_reader: ImageReader = read_images) -> None:
    """Make transformers' `AutoModel` and `pipeline("decision")` run d3 checkpoints on this engine."""
    from d3_runtime import hf

    hf.register(image_reader)
