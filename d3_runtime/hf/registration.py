"""Hooks this engine into transformers. Nothing happens until `register` is called."""

import functools
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from transformers import AutoConfig, AutoModel, PreTrainedConfig
from transformers.pipelines import PIPELINE_REGISTRY

from d3_runtime.checkpoints.checkpoint import NO_QUANTISED_FILES
from d3_runtime.hf.config import D3Config, divert_d3_configs, hub_options_among
from d3_runtime.hf.model import MODEL_OPTIONS, D3Model
from d3_runtime.hf.pipeline import NO_CONFIG, TASK, DecisionPipeline, NotYetLoaded
from d3_runtime.protocol.errors import CheckpointError
from d3_runtime.protocol.images import ImageReader
from d3_runtime.protocol.interfaces import DecisionModel

QUANTISING_OPTIONS = ("quantization_config", "load_in_8bit", "load_in_4bit", "gguf_file")


class D3Loader:
    """Stands where transformers expects a model class."""

    config_class = D3Config

    @classmethod
    def from_pretrained(cls, name: str, **options: Any) -> Any:
        hub_options = hub_options_among(options)
        is_for_pipeline = "_from_pipeline" in options
        if is_for_pipeline and not _reads_as_d3(name, hub_options):
            raise ValueError("not a d3 checkpoint")  # `pipeline` goes on to the stock classes.
        _refuse_unsupported(options)
        load = functools.partial(
            D3Model.from_pretrained,
            name,
            device=_device(options),
            dtype=options.get("dtype") or options.get("torch_dtype"),
            **{key: options[key] for key in MODEL_OPTIONS if key in options},
            **hub_options,
        )
        if is_for_pipeline:
            return NotYetLoaded(load)
        if options.get("output_loading_info"):
            # All are empty, since any of these faults is an error.
            return load(), {key: [] for key in ("missing_keys", "unexpected_keys", "mismatched_keys", "error_msgs")}
        return load()


def register(image_reader: ImageReader, overlay: Callable[..., DecisionModel] | None) -> None:
    DecisionPipeline.overlay = overlay
    D3Model.default_reader = image_reader
    stock = PIPELINE_REGISTRY.supported_tasks.get(TASK, {"impl": None, "pt": (), "type": "multimodal"})
    if stock["impl"] is DecisionPipeline:
        return
    AutoConfig.register(D3Config.model_type, D3Config)
    AutoModel.register(D3Config, D3Loader)
    divert_d3_configs()
    stock_class = stock["impl"]
    DecisionPipeline.stock_class = pkgutil.resolve_name(stock_class) if isinstance(stock_class, str) else stock_class
    PIPELINE_REGISTRY.supported_tasks[TASK] = {**stock, "impl": DecisionPipeline, "pt": (D3Loader, *stock["pt"])}
    DecisionModel.config = NO_CONFIG  # type: ignore[attr-defined]


def _reads_as_d3(name: str, hub_options: Mapping[str, Any]) -> bool:
    settings, _ = PreTrainedConfig.get_config_dict(name, **hub_options)
    return settings.get("model_type") == D3Config.model_type


def _refuse_unsupported(options: Mapping[str, Any]) -> None:
    for key in QUANTISING_OPTIONS:
        if options.get(key):
            raise CheckpointError(f"{key} is not supported, and {NO_QUANTISED_FILES}")
    if options.get("subfolder"):
        raise CheckpointError("subfolder is not supported for decision models")


def _device(options: Mapping[str, Any]) -> Any:
    device_map = options.get("device_map")
    if not isinstance(device_map, Mapping):
        return options.get("device") if device_map is None else device_map
    if list(device_map) != [""]:
        raise CheckpointError("a decision model runs on one device; pass its name, such as device_map='cuda:0'")
    return device_map[""]
