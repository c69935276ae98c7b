"""The folder of a training: its saved state while it runs, and the checkpoint in the end."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict

from eojev.core.differences import indented, option_changes
from eojev.core.errors import RunError
from eojev.core.files import has_visible_content, replacing, write_text
from eojev.store.formats import read_stored
from eojev.store.manifest import Manifest
from eojev.training.recipe import Recipe

# Checkpoints get shared, so their record holds no path of the training data.
PUBLIC_FIELDS: dict[str, Any] = {
    "format": True,
    "version": True,
    "recipe": True,
    "step": True,
    "history": True,
    "data": {"model", "state", "questions", "appearance"},
}


class TrainingRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal["eojev-training"] = "eojev-training"
    version: Literal[2] = 2
    recipe: Recipe
    data: Manifest
    labels: str  # see `TrainingData.digest`
    step: int = 0
    history: list[dict[str, Any]] = []

    def differences(self, now: "TrainingRecord") -> Iterator[str]:
        yield from option_changes(self.recipe, now.recipe, Recipe.model_fields)
        yield from self.data.differences(now.data)
        if self.labels != now.labels:
            yield "the labelled chips, their labels or the replayed rows have changed"


@dataclass(frozen=True)
class TrainingFolder:
    path: Path

    @property
    def state_file(self) -> Path:
        return self.path / ".eojev-training" / "state.safetensors"

    def saved(self) -> TrainingRecord | None:
        if not self.state_file.exists():
            if has_visible_content(self.path):
                raise RunError(f"{self.path} holds a finished checkpoint or other files; name a new or empty folder")
            return None
        try:
            with safetensors.safe_open(self.state_file, framework="pt") as file:
                return read_stored(TrainingRecord, (file.metadata() or {}).get("eojev", ""), self.state_file)
        except safetensors.SafetensorError as error:
            raise RunError(f"{self.state_file} is damaged ({error}); delete it to train from the start") from None

    def refuse_changes(self, saved: TrainingRecord, now: TrainingRecord) -> None:
        if differences := indented(saved.differences(now)):
            raise RunError(
                f"{self.path} holds a different training:{differences}\nUse the earlier settings, or another folder."
            )

    def state(self) -> dict[str, torch.Tensor]:
        return safetensors.torch.load_file(self.state_file)

    def save(self, record: TrainingRecord, state: dict[str, torch.Tensor]) -> None:
        with replacing(self.state_file) as partial:
            safetensors.torch.save_file(state, partial, {"eojev": record.model_dump_json()})

    def finish(self, record: TrainingRecord, write_checkpoint: Callable[[Path], None]) -> None:
        """The config moves in last, so that a folder with half a checkpoint does not load."""
        staging = self.state_file.with_name("merged")
        shutil.rmtree(staging, ignore_errors=True)
        write_checkpoint(staging)
        write_text(self.path / "training.json", record.model_dump_json(indent=1, include=PUBLIC_FIELDS))
        for path in sorted(staging.iterdir(), key=lambda path: path.name == "config.json"):
            path.replace(self.path / path.name)
        shutil.rmtree(self.state_file.parent)
