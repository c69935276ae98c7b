"""Loading a model by name."""

import os
from collections.abc import Sequence
from typing import Any

import d3_runtime
from d3_runtime import DecisionModel, DownloadError

DEFAULT_MODEL = "mx297/EO-Jev"
SMALL_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"


def load(
    name: str | os.PathLike[str] = DEFAULT_MODEL, *, device: Any = None, dtype: Any = None, revision: str | None = None
) -> DecisionModel:
    """Load EO-Jev, `"small"`, another Hub id or a checkpoint's folder. It never falls back on another model.

    `device` defaults to cuda:0 when a GPU is visible, else the CPU. `dtype` is that of the arithmetic, and defaults
    to bfloat16 on a GPU and float32 on a CPU.
    """
    name = SMALL_MODEL if name == "small" else name
    try:
        return d3_runtime.load(name, device=device, dtype=dtype, revision=revision, image_reader=_read_images)
    except DownloadError as error:
        if name == SMALL_MODEL:
            raise
        option = 'The model "small" (--model small) is a 1 GB alternative that runs on a laptop. It is not EO-Jev.'
        raise DownloadError(f"{error}.\n{option}") from error.__cause__


def register() -> None:
    """Make transformers' `AutoModel` and `pipeline("decision")` run d3 checkpoints, such as EO-Jev, on this engine."""
    d3_runtime.register(_read_images)


def _read_images(sources: Sequence[Any]) -> list[Any]:
    from eojev.imagery.whole import read_request_images  # GDAL loads only when there is an image.

    return read_request_images(sources)
