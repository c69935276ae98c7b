"""The kinds of model that run in this process, and the table that picks one for a checkpoint."""

import pkgutil

from d3_runtime.checkpoints.checkpoint import NO_QUANTISED_FILES, Checkpoint
from d3_runtime.local.model import LocalModel
from d3_runtime.protocol.errors import CheckpointError

# By the `model_type` of config.json. They are named, not imported, since each family's imports take seconds.
FAMILIES = {
    "qwen3_5": "d3_runtime.families.hybrid.model:HybridModel",
    "idefics3": "d3_runtime.families.chat.model:ChatModel",
}


def family_of(checkpoint: Checkpoint) -> type[LocalModel]:
    """The class that runs `checkpoint`. A checkpoint that none can run is refused by name."""
    config = checkpoint.read_json("config.json")
    if config.get("quantization_config") is not None:
        raise CheckpointError(f"{checkpoint.name} has a quantization_config, and {NO_QUANTISED_FILES}")
    model_type = config.get("model_type")
    if model_type not in FAMILIES:
        raise CheckpointError(
            f"{checkpoint.name} is a {model_type!r} model; only d3 checkpoints and SmolVLM (idefics3) can be run"
        )
    return pkgutil.resolve_name(FAMILIES[model_type])
