"""Loading a model by name."""

import functools
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import d3_runtime
from d3_runtime import Arithmetic, DecisionModel, DownloadError
from eojev.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_MODEL = "mx297/EO-Jev"
SMALL_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
# What a run, head or policy was computed in if it does not say: the defaults of 0.1.0, which wrote no record.
UNRECORDED_DTYPES = {"cpu": "float32", "cuda": "bfloat16"}


def is_server(model: object) -> bool:
    return isinstance(model, str) and model.startswith(("http://", "https://"))


def load(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: Any = None,
    dtype: Any = None,
    quantize: str | None = None,
    revision: str | None = None,
    **client_options: Any,
) -> DecisionModel:
    """Load EO-Jev, `"small"`, a Hub id, a folder or a server's address. It never falls back on another model.

    `device` defaults to cuda:0 when a GPU is visible, else the CPU. `dtype` is that of the arithmetic. It defaults to
    bfloat16 where the device has units for it, else to float32 on a CPU and float16 on a GPU. `quantize="int8"` holds
    the language model's weights in 8 bits. A server takes `api_key`, `timeout`, `retries` and `concurrency`.
    """
    log.info("Loading %s...", d3_runtime.without_secrets(str(name)))
    if is_server(name):
        if device or dtype or quantize or revision:
            raise InputError("a server chooses its own device, dtype, quantize and revision")
        return d3_runtime.connect(str(name), image_reader=_read_images, **client_options)
    if client_options:
        raise InputError(f"{', '.join(client_options)}: these options are for a server's address only")
    name = SMALL_MODEL if name == "small" else name
    try:
        return d3_runtime.load(
            name, device=device, dtype=dtype, quantize=quantize, revision=revision, image_reader=_read_images
        )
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
    quantize: str | None = None

    def __call__(self) -> DecisionModel:
        return load(self.name, device=self.device, dtype=self.dtype, quantize=self.quantize)


Loader = Callable[[], DecisionModel]
ModelLike = DecisionModel | str | os.PathLike[str] | Loader


def loader_of(model: ModelLike, device: Any = None, dtype: Any = None, quantize: str | None = None) -> Loader:
    if isinstance(model, str | os.PathLike):
        name = os.path.abspath(model) if os.path.isdir(model) else str(model)  # noqa: PTH100, PTH112 (may be a URL)
        return ModelChoice(name, device, None if dtype == "auto" else dtype, quantize)
    if device or dtype or quantize:
        raise InputError("device, dtype and quantize go with a model's name, not with a model that is loaded already")
    return (lambda: model) if isinstance(model, DecisionModel) else model


def load_options(recorded: Arithmetic | None) -> dict[str, Any]:
    """What makes `load` compute as a run, a head or a policy did."""
    return asdict(recorded) if recorded else {"dtype": UNRECORDED_DTYPES, "quantize": None}


def following(loader: Loader, recorded: Arithmetic | None, whose: str) -> Loader:
    """`loader` in the recorded arithmetic, unless it was given a dtype."""
    if not isinstance(loader, ModelChoice):
        return functools.partial(_load_preferring, loader, recorded, whose)
    if loader.dtype or is_server(loader.name):
        return loader
    options = load_options(recorded)
    _announce(recorded, whose, adopts_quantize=bool(options["quantize"] and not loader.quantize))
    return replace(loader, dtype=options["dtype"], quantize=loader.quantize or options["quantize"])


def _load_preferring(loader: Loader, recorded: Arithmetic | None, whose: str) -> DecisionModel:
    own = loader()
    preferred = own.preferring(**load_options(recorded))
    if preferred is not own:
        _announce(preferred.arithmetic, whose, adopts_quantize=bool(recorded and recorded.quantize))
    return preferred


def _announce(arithmetic: Arithmetic | None, whose: str, *, adopts_quantize: bool) -> None:
    # Nobody gets 8-bit weights without being told, also in a notebook, which shows only warnings.
    level = logging.WARNING if adopts_quantize else logging.INFO
    log.log(level, "Computing in %s, as for the %s.", arithmetic or "float32 on a CPU or bfloat16 on a GPU", whose)


def register() -> None:
    """Make transformers' `AutoModel` and `pipeline("decision")` run d3 checkpoints, such as EO-Jev, on this engine."""
    d3_runtime.register(_read_images)


def _read_images(sources: Sequence[Any]) -> list[Any]:
    from eojev.imagery.whole import read_request_images  # GDAL loads only when there is an image.

    return read_request_images(sources)
