"""The ways in. Each imports what it needs, such as torch, on first use."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from d3_runtime.checkpoint import Checkpoint
from d3_runtime.errors import CheckpointError
from d3_runtime.images import ImageReader, read_images
from d3_runtime.model import DecisionModel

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


def connect(url: str, **options: Any) -> DecisionModel:
    """A System One server as a model. See `d3_runtime.client.RemoteModel` for the options."""
    from d3_runtime.client import RemoteModel

    return RemoteModel(url, **options)


def import_server() -> Callable[..., None]:
    """`d3_runtime.server.listen.serve`, which needs packages that a plain install lacks."""
    import python_multipart  # noqa: F401 (Starlette would miss it only at the first upload.)

    from d3_runtime.server.listen import serve

    return serve


def register(image_reader: ImageReader = read_images) -> None:
    """Make transformers' `AutoModel` and `pipeline("decision")` run d3 checkpoints on this engine."""
    from d3_runtime import hf

    hf.register(image_reader)
