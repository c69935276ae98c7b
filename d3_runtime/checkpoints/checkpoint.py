"""A checkpoint's files, in a folder or on the Hub."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from d3_runtime.protocol.errors import CheckpointError, DownloadError, explain
from d3_runtime.protocol.fetch import content_digest

# Data only: a checkpoint's *.py files are never fetched or copied.
SETTINGS_FILES = [
    "config.json",
    "decision_config.json",
    "generation_config.json",
    "MODEL_MANIFEST.json",
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
    "chat_template.json",
    "chat_template.jinja",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
    "spiece.model",
]
WEIGHT_INDEX = "model.safetensors.index.json"
WEIGHT_FILES = ["model*.safetensors", WEIGHT_INDEX, "readout.safetensors"]

POINTERS_TO_CODE = ("auto_map", "custom_pipelines")
FORMAT_KEY = "decision_format"  # marks a d3 config that has no such pointers

NO_QUANTISED_FILES = 'quantised files cannot be run. Load the original model with quantize="int8" (--quantize int8)'

Settings = TypeVar("Settings", bound=BaseModel)


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    hub_options: Mapping[str, Any] | None = field(default=None, repr=False)  # None for a local folder
    overrides: Mapping[str, Any] = field(default_factory=dict)  # of values in decision_config.json

    @classmethod
    def find(cls, name: str | os.PathLike[str], **hub_options: Any) -> "Checkpoint":
        """Locate the settings. The weights wait for `fetch_weights`, so a bad checkpoint is refused cheaply."""
        folder = Path(name).expanduser()
        _refuse_gguf(folder)
        if folder.is_dir():
            return cls(folder.resolve().name, folder.resolve())
        if not isinstance(name, str) or name.startswith(("/", ".", "~")) or folder.exists():
            raise CheckpointError(f"{name} is not a folder; a model is a checkpoint's folder or a Hub id")
        snapshot = _download(name, SETTINGS_FILES, hub_options)
        # A snapshot is named after its commit. Pin it, in case the branch moves before the weights arrive.
        return cls(name, snapshot, {**hub_options, "revision": snapshot.name})

    @property
    def location(self) -> str:
        """What `find` takes to find it again."""
        return str(self.folder) if self.hub_options is None else self.name

    def fetch_weights(self) -> list[Path]:
        """The backbone's safetensors files, downloaded if need be."""
        if self.hub_options is not None:
            _download(self.name, WEIGHT_FILES, self.hub_options)
        if (self.folder / WEIGHT_INDEX).exists():
            shards = set(self.read_json(WEIGHT_INDEX).get("weight_map", {}).values())
            return [self.path(shard) for shard in sorted(shards)]
        return sorted(self.folder.glob("model*.safetensors")) or [self.path("model.safetensors")]

    def path(self, file_name: str) -> Path:
        if not (self.folder / file_name).is_file():
            raise CheckpointError(f"the checkpoint {self.name} has no {file_name} (looked in {self.folder})")
        return self.folder / file_name

    def read_json(self, file_name: str, *, optional: bool = False) -> dict[str, Any]:
        if optional and not (self.folder / file_name).exists():
            return {}
        try:
            stored = dict(json.loads(self.path(file_name).read_bytes()))
        except (ValueError, TypeError) as error:
            raise CheckpointError(f"{file_name} of {self.name} is not a JSON object: {error}") from None
        return {**stored, **self.overrides} if file_name == "decision_config.json" else stored

    def read_settings(self, file_name: str, schema: type[Settings]) -> Settings:
        return self.check_settings(self.read_json(file_name), file_name, schema)

    def check_settings(self, settings: Mapping[str, Any], file_name: str, schema: type[Settings]) -> Settings:
        try:
            return schema.model_validate(settings)
        except ValidationError as error:
            raise CheckpointError(f"cannot run {self.name}: in {file_name}, {explain(error)}") from None

    def fingerprint(self) -> str:
        """Identifies the model by content, so it survives a move, a copy or a commit that only edits the card.

        Hashing 17 GB would take longer than loading it. Training changes whole matrices, and blocks sampled
        all through a file touch every large one.
        """
        digest = hashlib.sha256()
        for settings in ("config.json", "decision_config.json"):
            digest.update(json.dumps(self.read_json(settings, optional=True), sort_keys=True).encode())
        for path in self._existing(["model*.safetensors", "readout.safetensors"]):
            digest.update(content_digest(path).encode())
        return digest.hexdigest()[:16]

    def verify(self, largest: float) -> None:
        """Compare the files that are read, up to `largest` bytes each, with the checksums in the manifest."""
        listed = self.read_json("MODEL_MANIFEST.json", optional=True).get("files_sha256") or {}
        for path in self._existing(SETTINGS_FILES + WEIGHT_FILES):
            if path.name in listed and path.stat().st_size <= largest:
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                if digest != listed[path.name]:
                    raise CheckpointError(f"{path.name} of {self.name} does not match its checksum in the manifest")

    def copy_to(self, folder: Path) -> None:
        if folder.resolve() == self.folder:
            return
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.glob("model*.safetensors*")):
            raise CheckpointError(f"{folder} already holds a checkpoint; save to an empty folder")
        for path in self._existing(SETTINGS_FILES + WEIGHT_FILES):
            shutil.copyfile(path, folder / path.name)

    def derive(self, folder: Path, name: str) -> None:
        """Everything but the backbone's weights, for a new model that must not pass for this one."""
        folder.mkdir(parents=True, exist_ok=True)
        for path in self._existing([*SETTINGS_FILES, WEIGHT_INDEX, "readout.safetensors"]):
            shutil.copyfile(path, folder / path.name)
        (folder / "MODEL_MANIFEST.json").write_text(json.dumps({"model_name": name, "base_model": self.name}, indent=1))
        if decision := self.read_json("decision_config.json", optional=True):
            # The authors' code is not copied, and with pointers to it transformers would not use its own reading.
            config = {key: value for key, value in self.read_json("config.json").items() if key not in POINTERS_TO_CODE}
            (folder / "config.json").write_text(
                json.dumps(config | {FORMAT_KEY: decision.get("format_id", "d3")}, indent=1)
            )

    def _existing(self, patterns: list[str]) -> list[Path]:
        return sorted(path for pattern in patterns for path in self.folder.glob(pattern))


def _refuse_gguf(path: Path) -> None:
    is_gguf = any(path.glob("*.gguf")) if path.is_dir() else path.name.lower().endswith((".gguf", "-gguf"))
    if is_gguf and not any(path.glob("model*.safetensors")):
        raise CheckpointError(f"{path} is in the GGUF format, and {NO_QUANTISED_FILES}")


def _download(repo: str, patterns: list[str], options: Mapping[str, Any]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class BarForLongWaits(tqdm):
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            super().__init__(*arguments, **settings | {"delay": 1})

    try:
        return Path(snapshot_download(repo, allow_patterns=patterns, tqdm_class=BarForLongWaits, **options))
    except Exception as error:  # The Hub client's errors share no base class: HTTP, network, disk, a malformed id.
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        reason = f"the Hub answered {status}" if status else str(error).strip().splitlines()[0].rstrip(".")
        if status in (401, 403, 404):
            reason += " (check the name and revision; a private or gated model needs `hf auth login`)"
        raise DownloadError(f"cannot download {repo}: {reason}") from error
