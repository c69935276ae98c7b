"""`eojev.load` and `eojev.register`"""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from PIL import Image

import d3_runtime
from d3_runtime import DecisionModel, DownloadError
from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.imagery.locations import is_web_address

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

DEFAULT_MODEL = "mx297/EO-Jev"
SMALL_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"

Device: TypeAlias = Union[str, int, "torch.device", None]
DType: TypeAlias = Union[str, Mapping[str, str], "torch.dtype", None]  # A mapping gives one for each type of device.


def is_server(model: object) -> bool:
    return isinstance(model, str) and is_web_address(model)


def load(
    name: PathLike = DEFAULT_MODEL,
    *,
    device: Device = None,
    dtype: DType = None,
    quantize: str | None = None,
    revision: str | None = None,
    api_key: str | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    concurrency: int | None = None,
) -> DecisionModel:
    """Load a decision model, or connect to one. It never falls back on another model.

    Args:
        name: `"small"`, a Hub id, a folder or a server's address. The default is EO-Jev.
        device: The default is cuda:0 when a GPU is visible, and else the CPU.
        dtype: That of the arithmetic. The default is bfloat16 where the device has units for it, and else float32 on
            a CPU and float16 on a GPU.
        quantize: `"int8"` holds the language model's weights in 8 bits.
        revision: A branch, tag or commit on the Hub.
        api_key: For a server. The default is the variable EOJEV_API_KEY.
        timeout: For a server, the seconds that a request may take. The default is 300.
        retries: For a server, how often a request is tried again. The default is 6.
        concurrency: For a server, how many requests are sent at once. The default is 8.
    """
    log.info("Loading %s...", d3_runtime.without_secrets(str(name)))
    server_options = {"api_key": api_key, "timeout": timeout, "retries": retries, "concurrency": concurrency}
    given: dict[str, Any] = {option: value for option, value in server_options.items() if value is not None}
    if is_server(name):
        if device or dtype or quantize or revision:
            raise InputError("a server chooses its own device, dtype, quantize and revision")
        return d3_runtime.connect(str(name), image_reader=_read_images, **given)
    if given:
        raise InputError(f"{', '.join(given)}: these options are for a server's address only")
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


def register() -> None:
    """Make transformers' `AutoModel` and `pipeline("decision")` run d3 checkpoints, such as EO-Jev, on this engine."""
    d3_runtime.register(_read_images)


def _read_images(sources: Sequence[Any]) -> list[Image.Image]:
    from eojev.imagery.whole import read_request_images  # GDAL loads only when there is an image.

    return read_request_images(sources)
