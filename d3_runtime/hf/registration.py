"""Glue for transformers' `AutoModel` and `pipeline("decision")`. Nothing happens until `register` is called.

A d3 checkpoint calls itself `qwen3_5`, as ordinary Qwen3.5 models do, and points at its authors' code. The Auto
classes dispatch on the config's class, so the one reliable hook is where that config is built.
"""

import functools
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

from transformers import AutoConfig, AutoModel, Pipeline, Qwen3_5Config
from transformers.pipelines import PIPELINE_REGISTRY

from d3_runtime.checkpoints.checkpoint import FORMAT_KEY, POINTERS_TO_CODE
from d3_runtime.loading import load
from d3_runtime.local.model import LocalModel
from d3_runtime.protocol.errors import CheckpointError, RequestError
from d3_runtime.protocol.images import ImageReader, read_images
from d3_runtime.protocol.interfaces import DecisionModel

TASK = "decision"
HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")
NOT_OURS = (*POINTERS_TO_CODE, "architectures", "model_type")
# All that `pipeline` reads from the config of a model object.
NO_CONFIG = SimpleNamespace(_commit_hash=None)


class D3Config(Qwen3_5Config):
    model_type = "eojev_d3"


@dataclass(frozen=True)
class _NotYetLoaded:
    """`pipeline` names the device only after it has asked for the model, so loading waits until then."""

    load: Callable[..., LocalModel]
    config: ClassVar = NO_CONFIG
    device: ClassVar = None


class D3Loader:
    """Stands where transformers expects a model class."""

    config_class = D3Config
    image_reader: ClassVar[ImageReader] = read_images

    @classmethod
    def from_pretrained(cls, name: str, **options: Any) -> LocalModel | _NotYetLoaded:
        hub_options = {key: options[key] for key in HUB_OPTIONS if options.get(key)}
        if not _is_d3(D3Config.get_config_dict(name, **hub_options)[0]):
            raise ValueError("not a d3 checkpoint")  # `pipeline` goes on to the stock classes.
        if isinstance(options.get("device_map"), Mapping):
            raise CheckpointError("a decision model runs on one device; pass its name, such as device_map='cuda:0'")
        for unsupported in ("quantization_config", "subfolder"):
            if options.get(unsupported):
                raise CheckpointError(f"{unsupported} is not supported for decision models")
        loader = functools.partial(
            load,
            name,
            device=options.get("device_map") or options.get("device"),
            dtype=options.get("dtype") or options.get("torch_dtype"),
            image_reader=cls.image_reader,
            **hub_options,
        )
        return _NotYetLoaded(loader) if "_from_pipeline" in options else loader()


class DecisionPipeline(Pipeline):
    """Takes `state=`, `questions=` and `images=`, one request dict, or many. Returns whole responses."""

    stock_class: ClassVar[Any] = None  # transformers' own decision pipeline, from 5.23 on
    # We need none of these. None means "if there is one", which is what the stock pipeline needs.
    _load_tokenizer = _load_processor = None
    _load_image_processor = _load_feature_extractor = _load_video_processor = False

    def __new__(cls, model: Any, **options: Any) -> Any:
        if isinstance(model, DecisionModel | _NotYetLoaded):
            return super().__new__(cls)
        return cls.stock_class(model=model, **options)

    def __init__(self, model: Any, device: Any = None, permutation_average: bool = False, **_: Any) -> None:
        # The base class would move the model by its own rules, and batch by padding. The engine does both.
        if isinstance(model, _NotYetLoaded):
            model = model.load() if device is None else model.load(device=device)
        elif device is not None:
            model.to(device)
        self.task, self.model, self.device = TASK, model, getattr(model, "device", None)
        self.permutation_average = permutation_average

    def __call__(
        self, inputs: Any = None, *, permutation_average: bool | None = None, batch_size: Any = None, **request: Any
    ) -> Any:
        """`batch_size` is accepted and unused: passes are cut by tokens."""
        average = self.permutation_average if permutation_average is None else permutation_average
        if "questions" in request:
            inputs = request if inputs is None else {"state": inputs, **request}
        elif request or isinstance(inputs, str) or not isinstance(inputs, Iterable):
            raise RequestError("pass state=, questions= and images=, or one request dict, or a list of them")
        if isinstance(inputs, Mapping):
            return self.model.decide([inputs], permutation_average=average)[0]
        return self.model.decide(inputs, permutation_average=average)

    def __repr__(self) -> str:
        return f"DecisionPipeline({self.model!r})"

    def save_pretrained(self, save_directory: Any, **_: Any) -> None:
        # The stock method would copy this module's source into the checkpoint.
        self.model.save_pretrained(save_directory)

    # The base class demands its four stages. `decide` is all of them.
    _sanitize_parameters = preprocess = _forward = postprocess = None


def register(image_reader: ImageReader) -> None:
    D3Loader.image_reader = image_reader
    stock = PIPELINE_REGISTRY.supported_tasks.get(TASK, {"impl": None, "pt": (), "type": "multimodal"})
    if stock["impl"] is DecisionPipeline:
        return
    AutoConfig.register(D3Config.model_type, D3Config)
    AutoModel.register(D3Config, D3Loader)
    _divert_d3_configs()
    stock_class = stock["impl"]
    DecisionPipeline.stock_class = pkgutil.resolve_name(stock_class) if isinstance(stock_class, str) else stock_class
    PIPELINE_REGISTRY.supported_tasks[TASK] = {**stock, "impl": DecisionPipeline, "pt": (D3Loader, *stock["pt"])}
    DecisionModel.config = NO_CONFIG  # type: ignore[attr-defined]


def _divert_d3_configs() -> None:
    stock_from_dict = Qwen3_5Config.from_dict.__func__

    def from_dict(cls: type, settings: dict[str, Any], **options: Any) -> Any:
        if not _is_d3(settings):
            return stock_from_dict(cls, settings, **options)
        settings = {key: value for key, value in settings.items() if key not in NOT_OURS}
        return stock_from_dict(D3Config, settings, **options)

    Qwen3_5Config.from_dict = classmethod(from_dict)


def _is_d3(settings: Mapping[str, Any]) -> bool:
    model_code = (settings.get("auto_map") or {}).get("AutoModel", "")
    pipeline_code = (settings.get("custom_pipelines") or {}).get(TASK, {}).get("impl", "")
    by_code = model_code.endswith("modeling_d3.D3Model") or pipeline_code.endswith("pipeline_d3.D3Pipeline")
    return by_code or FORMAT_KEY in settings
