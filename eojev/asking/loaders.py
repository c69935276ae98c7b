"""Models that are not loaded yet, and the arithmetic that they will get."""

import functools
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from d3_runtime import Arithmetic, DecisionModel
from eojev.asking import models
from eojev.asking.encoders import EncoderChoice
from eojev.asking.models import Device, DType, is_server, located
from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.overlays.head import Head
from eojev.overlays.policy import Policy
from eojev.store.identity import load_options

log = logging.getLogger(__name__)

Loader = Callable[[], DecisionModel]
ModelLike = DecisionModel | PathLike | Loader
AnyLoader = TypeVar("AnyLoader")


@dataclass(frozen=True)
class ModelChoice:
    """A loader that can be changed, and sent to other processes."""

    name: str
    device: Device = None
    dtype: DType = None
    quantize: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)  # the others of `eojev.load`

    def __call__(self) -> DecisionModel:
        placement: dict[str, Any] = {"device": self.device, "dtype": self.dtype, "quantize": self.quantize}
        return models.open_model(self.name, **placement, **self.options)


def loader_of(model: ModelLike, device: Device = None, dtype: DType = None, quantize: str | None = None) -> Loader:
    if isinstance(model, str | os.PathLike):
        return ModelChoice(located(model), device, None if dtype == "auto" else dtype, quantize)
    if device or dtype or quantize:
        raise InputError("device, dtype and quantize go with a model's name, not with a model that is loaded already")
    return (lambda: model) if isinstance(model, DecisionModel) else model


def may_choose_a_gpu(loader: object) -> bool:
    if not isinstance(loader, ModelChoice | EncoderChoice):
        return False
    return loader.device in (None, "cuda") and not is_server(loader.name)


def on_gpu(loader: AnyLoader, device: str) -> AnyLoader:
    """`loader` on that GPU, if it was left to choose one."""
    if isinstance(loader, ModelChoice | EncoderChoice) and may_choose_a_gpu(loader):
        return replace(loader, device=device)
    return loader


def following(loader: Loader, recorded: Arithmetic | None, whose: str) -> Loader:
    """`loader` in the recorded arithmetic, unless it was given a dtype."""
    if not isinstance(loader, ModelChoice):
        return functools.partial(_load_preferring, loader, recorded, whose)
    if loader.dtype or is_server(loader.name):
        return loader
    options = load_options(recorded)
    _announce(recorded, whose, adopts_quantize=bool(options["quantize"] and not loader.quantize))
    return replace(loader, dtype=options["dtype"], quantize=loader.quantize or options["quantize"])


def following_overlays(loader: Loader, head: Head | None, policy: Policy | None) -> Loader:
    """`loader` in the arithmetic of the policy, or else of a head that reads the model."""
    if policy and policy.binding.model:
        return following(loader, policy.binding.model.arithmetic, "policy")
    if head and head.reads_a_model and head.description.binding.model:
        return following(loader, head.description.binding.model.arithmetic, "head")
    return loader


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
