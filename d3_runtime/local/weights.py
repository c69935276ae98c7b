"""A checkpoint's tensors, into a network that was built without any so that memory holds them once, and back out."""

from collections.abc import Callable, Mapping
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.errors import CheckpointError


def read_backbone(checkpoint: Checkpoint, network: nn.Module, placement: Placement) -> dict[str, Tensor]:
    """The tensors that `network` has a use for, stored with or without an extra leading `model.`."""
    wanted = network.state_dict().keys()
    weights = {}
    for path in checkpoint.fetch_weights():
        with safe_open(path, framework="pt") as shard:
            for stored in shard.keys():  # noqa: SIM118 (not a dict)
                if (name := stored if stored in wanted else stored.removeprefix("model.")) in wanted:
                    weights[name] = placement.place(shard.get_tensor(stored))
    return weights


def write_backbone(checkpoint: Checkpoint, folder: Path, changes: Mapping[str, Callable[[], Tensor]]) -> None:
    """The checkpoint's shards with `changes` added in float32, a shard at a time, in their own names and dtypes."""
    for path in checkpoint.fetch_weights():
        shard = load_file(path)
        for stored, weight in shard.items():
            if change := changes.get(stored) or changes.get(stored.removeprefix("model.")):
                shard[stored] = (weight.float() + change().cpu()).to(weight.dtype)
        save_file(shard, folder / path.name, metadata={"format": "pt"})


def assign_weights(network: nn.Module, weights: dict[str, Tensor], source: str) -> None:
    expected = network.state_dict()
    if missing := [name for name in expected if name not in weights]:
        raise CheckpointError(f"the checkpoint {source} lacks {len(missing)} tensors, such as {missing[0]}")
    for name, slot in expected.items():
        if weights[name].shape != slot.shape:
            shapes = f"has shape {list(weights[name].shape)}, but config.json implies {list(slot.shape)}"
            raise CheckpointError(f"in the checkpoint {source}, {name} {shapes}")
    network.load_state_dict({name: weights[name] for name in expected}, assign=True)
    network.requires_grad_(False).eval()
