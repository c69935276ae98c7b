"""Models by name."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import yaml
from PIL import Image

import d3_runtime
from d3_runtime import DecisionModel, DownloadError
from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.imagery.locations import is_web_address

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

# An answer is a dict that knows its question, which PyYAML would otherwise refuse to write.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_representer(d3_runtime.Answer, _dumper.represent_dict)

DEFAULT_MODEL = "mx297/EO-Jev"
SMALL_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
QUICK_MODEL = "google/siglip2-base-patch16-224"
SHORT_NAMES = {"small": SMALL_MODEL, "quick": QUICK_MODEL}

Device: TypeAlias = Union[str, int, "torch.device", None]
DType: TypeAlias = Union[str, Mapping[str, str], "torch.dtype", None]  # A mapping gives one for each type of device.


def is_server(model: object) -> bool:
    return isinstance(model, str) and is_web_address(model)


def full_name(name: PathLike) -> PathLike:
    return SHORT_NAMES.get(name, name) if isinstance(name, str) else name


def located(name: PathLike) -> str:
    """A folder by its whole path, which another process finds too."""
    return os.path.abspath(name) if os.path.isdir(name) else str(name)  # noqa: PTH100, PTH112 (may be a URL)


def open_model(
    name: PathLike,
    *,
    device: Device = None,
    dtype: DType = None,
    quantize: str | None = None,
    revision: str | None = None,
    **server_options: Any,
) -> DecisionModel:
    log.info("Loading %s...", d3_runtime.without_secrets(str(name)))
    given: dict[str, Any] = {option: value for option, value in server_options.items() if value is not None}
    if is_server(name):
        if device or dtype or quantize or revision:
            raise InputError("a server chooses its own device, dtype, quantize and revision")
        return d3_runtime.connect(str(name), image_reader=read_images, **given)
    if given:
        raise InputError(f"{', '.join(given)}: these options are for a server's address only")
    name = full_name(name)
    try:
        return d3_runtime.load(
            name, device=device, dtype=dtype, quantize=quantize, revision=revision, image_reader=read_images
        )
    except DownloadError as error:
        if name in SHORT_NAMES.values():
            raise
        option = 'The model "small" (--model small) is a 1 GB alternative that runs on a laptop. It is not EO-Jev.'
        raise DownloadError(f"{error}.\n{option}") from error.__cause__


def read_images(sources: Sequence[Any]) -> list[Image.Image]:
    from eojev.imagery.whole import read_request_images  # GDAL loads only when there is an image.

    return read_request_images(sources)
