"""A config class of our own for d3 checkpoints, since transformers' Auto classes dispatch on that class.

A d3 checkpoint calls itself `qwen3_5`, as ordinary Qwen3.5 models do, and may point at its authors' code.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig, Qwen3_5Config
from transformers.utils import cached_file

from d3_runtime.checkpoints.checkpoint import FORMAT_KEY, POINTERS_TO_CODE
from d3_runtime.protocol.errors import CheckpointError

BACKBONES = ("qwen3_5", "qwen3_vl")  # that the format allows
HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


class D3Config(Qwen3_5Config):
    model_type = "eojev_d3"


def as_ours(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A config.json without what would lead transformers to the authors' code or to the stock model."""
    kept = {key: value for key, value in settings.items() if key not in (*POINTERS_TO_CODE, "architectures")}
    return kept | {"model_type": D3Config.model_type}


def hub_options_among(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: options[key] for key in HUB_OPTIONS if options.get(key) is not None}


def divert_d3_configs() -> None:
    """Make `AutoConfig` read a d3 checkpoint's config as a `D3Config`. Every other config is read as before."""
    read_stock = PreTrainedConfig.get_config_dict.__func__

    def get_config_dict(cls: type, pretrained_model_name_or_path: Any, **options: Any) -> tuple[Any, Any]:
        where = hub_options_among(options) | {"subfolder": options.get("subfolder") or ""}
        settings, unused = read_stock(cls, pretrained_model_name_or_path, **options)
        # `AutoConfig` asks the base class. Whoever names a class gets that class.
        if cls is PreTrainedConfig and _is_d3(pretrained_model_name_or_path, settings, where):
            if settings["model_type"] != Qwen3_5Config.model_type:
                raise CheckpointError(f"a d3 checkpoint on a {settings['model_type']} backbone is not supported")
            settings = as_ours(settings)
        return settings, unused

    PreTrainedConfig.get_config_dict = classmethod(get_config_dict)


def _is_d3(name: Any, settings: Mapping[str, Any], where: Mapping[str, Any]) -> bool:
    if settings.get("model_type") not in BACKBONES:
        return False
    model_code = (settings.get("auto_map") or {}).get("AutoModel", "")
    if FORMAT_KEY in settings or model_code.endswith("modeling_d3.D3Model"):
        return True
    folder_or_id = Path(name).parent if Path(name).is_file() else name
    found = cached_file(folder_or_id, "decision_config.json", _raise_exceptions_for_missing_entries=False, **where)
    # Other makers' decision models have a file of that name too, and say so in it.
    return found is not None and json.loads(Path(found).read_bytes()).get("prompt", "d3") == "d3"
