"""The ways in. Each imports what it needs, such as torch, on first use."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.protocol.features import Tap
from d3_runtime.protocol.images import ImageReader, read_images
from d3_runtime.protocol.interfaces import DecisionModel

if TYPE_CHECKING:
    from d3_runtime.families.encoder import VisionEncoder


def load(
    name: str | os.PathLike[str],
    *,
    device: Any = None,
    dtype: Any = None,
    quantize: str | None = None,
    image_reader: ImageReader = read_images,
    **hub_options: Any,
) -> DecisionModel:
    """Load a Hub id or a folder. No code of the checkpoint's own is downloaded or run.

    `hub_options` are `revision`, `token`, `cache_dir`, `local_files_only` and `force_download`.
    """
    from d3_runtime.families import family_of
    from d3_runtime.local.placement import Placement

    placement = Placement.choose(device, dtype, quantize)
    checkpoint = Checkpoint.find(name, **hub_options)
    return family_of(checkpoint)(checkpoint, placement, image_reader)


def load_encoder(
    name: str | os.PathLike[str],
    *,
    picture_side: int = 0,
    taps: Mapping[str, Tap] | None = None,
    device: Any = None,
    dtype: Any = None,
    **hub_options: Any,
) -> "VisionEncoder":
    """Load any vision encoder of transformers, cut to what pays for pictures of about that side.

    `taps` says, by an encoder's fingerprint, where its features were taken before, so that they are taken there again.
    """
    from d3_runtime.families.encoder import VisionEncoder
    from d3_runtime.local.placement import Placement

    placement = Placement.choose(device, dtype)
    return VisionEncoder(Checkpoint.find(name, **hub_options), placement, picture_side, taps or {})


def connect(url: str, **options: Any) -> DecisionModel:
    """A System One server as a model. See `d3_runtime.remote.client.RemoteModel` for the options."""
    from d3_runtime.remote.client import RemoteModel

    return RemoteModel(url, **options)


def register(image_reader: ImageReader = read_images, overlay: Callable[..., DecisionModel] | None = None) -> None:
    """Make transformers' `AutoModel` and `pipeline("decision")` run d3 checkpoints on this engine.

    `overlay` gets the pipeline's model with its options `head` and `policy`, and gives a model that applies them.
    """
    from d3_runtime.hf import registration

    registration.register(image_reader, overlay)
