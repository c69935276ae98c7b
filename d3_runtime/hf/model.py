"""A d3 checkpoint with the call forms and attributes of its authors' code, so that scripts for that run unchanged."""

import difflib
import functools
import logging
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from PIL import Image

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.families import family_of
from d3_runtime.families.hybrid.model import HybridModel
from d3_runtime.hf.config import D3Config, as_ours
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.answer import Response
from d3_runtime.protocol.errors import CheckpointError, unknown_name
from d3_runtime.protocol.images import ImageReader, read_images
from d3_runtime.protocol.questions import QUESTION_KEYS
from d3_runtime.protocol.request import Request

log = logging.getLogger(__name__)

MODEL_OPTIONS = ("quantize", "batch_size", "verify", "max_length", "readout_dtype", "model_name", "permutation_average")
# The largest file that each value of `verify` compares with its checksum.
VERIFIED_BYTES: dict[Any, float] = {"none": 0, None: 0, False: 0, "fast": 64 * 2**20, "full": math.inf, True: math.inf}


class D3Model(HybridModel):
    """What `AutoModel.from_pretrained` gives."""

    default_reader: ClassVar[ImageReader] = read_images  # `register` may set one that renders rasters.
    name_or_path: str
    permutation_average = False  # for calls that do not say

    @classmethod
    def from_pretrained(
        cls,
        name: str | os.PathLike[str],
        *,
        device: Any = None,
        dtype: Any = None,
        quantize: str | None = None,
        batch_size: int | None = None,
        verify: str | bool | None = None,
        max_length: int | None = None,
        readout_dtype: Any = None,
        model_name: str | None = None,
        permutation_average: bool = False,
        **hub_options: Any,
    ) -> Self:
        """`batch_size` is accepted and unused: passes are cut by tokens, and an answer does not depend on its pass."""
        if verify not in VERIFIED_BYTES:
            raise CheckpointError(unknown_name("verify", verify, ("none", "fast", "full")))
        placement = Placement.choose(device, dtype, quantize)
        overrides: dict[str, Any] = {}
        if max_length is not None:
            overrides["max_length"] = max_length
        if readout_dtype is not None:
            overrides["readout_dtype"] = str(readout_dtype).removeprefix("torch.")
        checkpoint = replace(Checkpoint.find(name, **hub_options), overrides=overrides)
        if family_of(checkpoint) is not HybridModel:
            raise CheckpointError(f"{name} is not a d3 checkpoint")

        model = cls(checkpoint, placement, cls.default_reader)
        checkpoint.verify(VERIFIED_BYTES[verify])
        model.name = model_name or model.name
        model.name_or_path = os.fspath(name)
        model.permutation_average = permutation_average
        return model

    def __call__(self, *arguments: Any, **named: Any) -> Response:
        return self.system_one(*arguments, **named)

    forward = __call__

    def decide(
        self, requests: Iterable[Mapping[str, Any] | Request], *, permutation_average: bool | None = None
    ) -> list[Response]:
        average = self.permutation_average if permutation_average is None else permutation_average
        return super().decide(requests, permutation_average=average)

    def read_request(self, request: Mapping[str, Any] | Request) -> Request:
        """As the authors' runtime, this has no limit on length but the checkpoint's, and takes notes on a question."""
        if not isinstance(request, Mapping):
            return super().read_request(request)
        given = dict(request)
        if isinstance(given.get("questions"), Mapping):
            given["questions"] = {name: _without_notes(question) for name, question in given["questions"].items()}
        if self.max_input_tokens is None:
            given["long_context"] = True
        return super().read_request(given)

    @property
    def model_name(self) -> str:
        return self.name

    @property
    def decision_config(self) -> dict[str, Any]:
        return self.checkpoint.read_json("decision_config.json")

    @property
    def manifest(self) -> dict[str, Any] | None:
        return self.checkpoint.read_json("MODEL_MANIFEST.json", optional=True) or None

    @property
    def max_input_tokens(self) -> int | None:
        return self.decision.token_limit

    @functools.cached_property
    def config(self) -> D3Config:
        return D3Config.from_dict(as_ours(self.checkpoint.read_json("config.json")), name_or_path=self.name_or_path)

    @property
    def runtime(self) -> "D3":
        return D3(self)


class D3:
    """What the authors' `d3_runtime` module calls a loaded checkpoint. Its `config` is the decision config."""

    def __init__(self, model: D3Model) -> None:
        self._model = model
        self.system_one = model.system_one
        self.model_name = model.name
        self.config = model.decision_config
        self.temperature = model.decision.temperature
        self.max_length = model.max_input_tokens

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], **options: Any) -> Self:
        """See `D3Model.from_pretrained` for the options."""
        return cls(D3Model.from_pretrained(name, **options))

    @property
    def device(self) -> torch.device:
        return self._model.device

    def to(self, device: Any) -> Self:
        self._model.to(device)
        return self

    def warmup(self) -> None:
        """Loading has compiled the kernels. One request also reads the mapped weights in."""
        self.system_one(None, {"warm": {"type": "noul"}}, [Image.new("RGB", (256, 256))])


def _without_notes(question: Any) -> Any:
    """The authors' runtime passes over other keys. One that looks like a misspelling stays, and is refused."""
    if not isinstance(question, Mapping):
        return question
    absent = [key for key in QUESTION_KEYS if key not in question]
    others = [key for key in question if key not in QUESTION_KEYS]
    notes = [key for key in others if not difflib.get_close_matches(str(key), absent, cutoff=0.8)]
    for key in notes:
        _warn_once(str(key))
    return {key: value for key, value in question.items() if key not in notes}


@functools.lru_cache
def _warn_once(key: str) -> None:
    log.warning("The model does not see a question's %r. It reads only type, instructions and criteria.", key)
