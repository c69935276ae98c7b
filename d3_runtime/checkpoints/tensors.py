"""A checkpoint's tensors, one at a time, so that memory never has to hold them twice."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from d3_runtime.checkpoints.checkpoint import NO_QUANTISED_FILES, Checkpoint
from d3_runtime.protocol.errors import CheckpointError

FLOAT_TYPES = ("BF16", "F16", "F32", "F64")
# Older writers stored these, although they follow from the config.
COMPUTED_BUFFERS = ("inv_freq", "position_ids")


class _Place(NamedTuple):
    mapping: Any  # the open shard
    path: Path
    name: str


class StoredTensors:
    """The tensors that a network has a slot for, by the network's names."""

    def __init__(self, checkpoint: Checkpoint, slots: Mapping[str, Tensor], other_files: Mapping[str, str]) -> None:
        """Downloads the weights if need be. `other_files` holds more tensors: by their names' prefix, a file."""
        files = [("", path) for path in checkpoint.fetch_weights()]
        files += [(prefix, checkpoint.path(name)) for prefix, name in other_files.items()]
        self._source = checkpoint.name
        self._places: dict[str, _Place] = {}
        for prefix, path in files:
            mapping = safe_open(path, framework="pt")
            for stored in mapping.keys():  # noqa: SIM118 (not a dict)
                name = prefix + stored
                self._places[name if name in slots else name.removeprefix("model.")] = _Place(mapping, path, stored)
        self._check(slots)

    def mapped(self, name: str) -> Tensor:
        """Its pages are read when they are touched, and are shared with other processes."""
        place = self._places[name]
        return place.mapping.get_tensor(place.name)

    def read(self, name: str) -> Tensor:
        """For a tensor that is about to be converted. Unlike a mapped one, it leaves nothing resident behind."""
        place = self._places[name]
        with safe_open(place.path, framework="pt", backend="pread") as shard:
            return shard.get_tensor(place.name)

    def _check(self, slots: Mapping[str, Tensor]) -> None:
        if missing := [name for name in slots if name not in self._places]:
            raise CheckpointError(f"the checkpoint {self._source} lacks {len(missing)} tensors, such as {missing[0]}")
        for name, slot in slots.items():
            place = self._places[name]
            header = place.mapping.get_slice(place.name)
            if header.get_dtype() not in FLOAT_TYPES:
                raise CheckpointError(f"{name} of {self._source} is {header.get_dtype()}, and {NO_QUANTISED_FILES}")
            if header.get_shape() != list(slot.shape):
                shapes = f"has shape {header.get_shape()}, but config.json implies {list(slot.shape)}"
                raise CheckpointError(f"in the checkpoint {self._source}, {name} {shapes}")
        # A tensor of a part that never runs, such as a head for generating text, cannot change an answer.
        parts = {name.partition(".")[0] for name in slots}
        for name in self._places:
            if name not in slots and name.partition(".")[0] in parts and not name.endswith(COMPUTED_BUFFERS):
                raise CheckpointError(f"the checkpoint {self._source} has a tensor that would go unused: {name}")


def write_backbone(checkpoint: Checkpoint, folder: Path, changes: Mapping[str, Callable[[], Tensor]]) -> None:
    """The checkpoint's shards with `changes` added in float32, a shard at a time, in their own names and dtypes."""
    for path in checkpoint.fetch_weights():
        shard = load_file(path)
        for stored, weight in shard.items():
            if change := changes.get(stored) or changes.get(stored.removeprefix("model.")):
                shard[stored] = (weight.float() + change().cpu()).to(weight.dtype)
        save_file(shard, folder / path.name, metadata={"format": "pt"})
