"""The folder of a training: its saved state while it runs, and the checkpoint in the end."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel

from eojev.errors import RunError
from eojev.files import replacing, write_text
from eojev.jobs.manifest import Manifest, changes
from eojev.stored import read_stored
from eojev.training.recipe import Recipe


class Training(BaseModel):
    format: Literal["eojev-training"] = "eojev-training"
    version: Literal[1] = 1
    recipe: Recipe
    data: Manifest
    labels: str  # a digest of the training and validation chips, their labels and the replayed rows
    step: int = 0
    history: list[dict[str, Any]] = []

    def differences(self, now: "Training") -> Iterator[str]:
        for name in Recipe.model_fields:
            yield from changes(f"--{name.replace('_', '-')}", getattr(self.recipe, name), getattr(now.recipe, name))
        yield from self.data.differences(now.data)
        if self.labels != now.labels:
            yield "the labelled chips, their labels or the replayed rows have changed"


@dataclass(frozen=True)
class TrainingFolder:
    path: Path

    @property
    def state_file(self) -> Path:
        return self.path / ".eojev-training" / "state.safetensors"

    @property
    def record_file(self) -> Path:
        """Written last. It holds no path of the training data, since checkpoints get shared."""
        return self.path / "training.json"

    def saved(self) -> Training | None:
        if not self.state_file.exists():
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise RunError(f"{self.path} holds a finished checkpoint or other files; name a new or empty folder")
            return None
        try:
            with safetensors.safe_open(self.state_file, framework="pt") as file:
                return read_stored(Training, (file.metadata() or {}).get("eojev", ""), self.state_file)
        except safetensors.SafetensorError as error:
            raise RunError(f"{self.state_file} is damaged ({error}); delete it to train from the start") from None

    def state(self) -> dict[str, torch.Tensor]:
        return safetensors.torch.load_file(self.state_file)

    def save(self, training: Training, state: dict[str, torch.Tensor]) -> None:
        with replacing(self.state_file) as partial:
            safetensors.torch.save_file(state, partial, {"eojev": training.model_dump_json()})

    def finish(self, training: Training, write_checkpoint: Callable[[Path], None]) -> None:
        """The config moves in last, so that a folder with half a checkpoint does not load."""
        staging = self.state_file.with_name("merged")
        shutil.rmtree(staging, ignore_errors=True)
        write_checkpoint(staging)
        public = {
            "format": True,
            "version": True,
            "recipe": True,
            "step": True,
            "history": True,
            "data": {"model", "state", "questions", "appearance"},
        }
        write_text(self.record_file, training.model_dump_json(indent=1, include=public))  # type: ignore[arg-type]
        for path in sorted(staging.iterdir(), key=lambda path: path.name == "config.json"):
            path.replace(self.path / path.name)
        shutil.rmtree(self.state_file.parent)
