"""The kinds of model that run in this process, and the table that picks a decision model's for a checkpoint."""

import pkgutil
from collections.abc import Callable

from d3_runtime.checkpoints.checkpoint import NO_QUANTISED_FILES, Checkpoint
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.errors import CheckpointError
from d3_runtime.protocol.images import ImageReader
from d3_runtime.protocol.interfaces import DecisionModel

IMAGE_TEXT_TYPES = ("siglip", "siglip2", "clip", "metaclip_2", "chinese_clip", "altclip")

# By the `model_type` of config.json. They are named, not imported, since each family's imports take seconds.
FAMILIES = {
    "qwen3_5": "d3_runtime.families.hybrid.model:HybridModel",
    "idefics3": "d3_runtime.families.chat.model:ChatModel",
    **dict.fromkeys(IMAGE_TEXT_TYPES, "d3_runtime.families.matcher:MatcherModel"),
}


def family_of(checkpoint: Checkpoint) -> Callable[[Checkpoint, Placement, ImageReader], DecisionModel]:
    """The class that runs `checkpoint`. A checkpoint that none can run is refused by name."""
    config = checkpoint.read_json("config.json")
    if config.get("quantization_config") is not None:
        raise CheckpointError(f"{checkpoint.name} has a quantization_config, and {NO_QUANTISED_FILES}")
    model_type = config.get("model_type")
    if model_type not in FAMILIES:
        raise CheckpointError(
            f"{checkpoint.name} is a {model_type!r} model; only d3 checkpoints, SmolVLM (idefics3) and image-text "
            "models such as SigLIP and CLIP answer questions. Give a vision encoder to a run as --encoder"
        )
    return pkgutil.resolve_name(FAMILIES[model_type])
