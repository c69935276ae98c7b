"""Loading a model by name."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import d3_runtime
from d3_runtime import DecisionModel, DownloadError
from eojev.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_MODEL = "mx297/EO-Jev"
SMALL_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"


def is_server(model: object) -> bool:
    return isinstance(model, str) and model.startswith(("http://", "https://"))


def load(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: Any = None,
    dtype: Any = None,
    revision: str | None = None,
    **client_options: Any,
) -> DecisionModel:
    """Load EO-Jev, `"small"`, a Hub id, a folder or a server's address. It never falls back on another model.

    `device` defaults to cuda:0 when a GPU is visible, else the CPU. `dtype` is that of the arithmetic, and defaults
    to bfloat16 on a GPU and float32 on a CPU. A server takes `api_key`, `timeout`, `retries` and `concurrency`.
    """
    log.info("Loading %s...", d3_runtime.without_secrets(str(name)))
    if is_server(name):
        if device or dtype or revision:
            raise InputError("a server chooses its own device, dtype and revision")
        return d3_runtime.connect(str(name), image_reader=_read_images, **client_options)
    if client_options:
        raise InputError(f"{', '.join(client_options)}: these options are for a server's address only")
    name = SMALL_MODEL if name == "small" else name
    try:
        return d3_runtime.load(name, device=device, dtype=dtype, revision=revision, image_reader=_read_images)
    except DownloadError as error:
        if name == SMALL_MODEL:
            raise
        option = 'The model "small" (--model small) is a 1 GB alternative that runs on a laptop. It is not EO-Jev.'
        raise DownloadError(f"{error}.\n{option}") from error.__cause__


@dataclass(frozen=True)
class ModelChoice:
    """A model that is not loaded yet, and so can be sent to other processes."""

    name: str
    device: Any = None
    dtype: Any = None

    def __call__(self) -> DecisionModel:
        return load(self.name, device=self.device, dtype=self.dtype)


ModelLike = DecisionModel | str | os.PathLike[str] | Callable[[], DecisionModel]


def loader_of(model: ModelLike, device: Any = None, dtype: Any = None) -> Callable[[], DecisionModel]:
    if isinstance(model, str | os.PathLike):
        return ModelChoice(os.path.abspath(model) if os.path.isdir(model) else str(model), device, dtype)  # noqa: PTH100, PTH112 (may be a URL)
    if device or dtype:
        raise InputError("device and dtype go with a model's name, not with a model that is loaded already")
    return (lambda: model) if isinstance(model, DecisionModel) else model


def register() -> None:
    """Make transformers' `AutoModel` and `pipeline("decision")` run d3 checkpoints, such as EO-Jev, on this engine."""
    d3_runtime.register(_read_images)


def _read_images(sources: Sequence[Any]) -> list[Any]:
    from eojev.imagery.whole import read_request_images  # GDAL loads only when there is an image.

    return read_request_images(sources)
