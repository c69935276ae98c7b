"""`eojev.load` and `eojev.register`"""

from typing import TYPE_CHECKING, Any

import d3_runtime
from d3_runtime import DecisionModel
from eojev.asking import models
from eojev.asking.models import DEFAULT_MODEL, Device, DType
from eojev.core.files import PathLike

if TYPE_CHECKING:
    from eojev.overlays.head import HeadLike
    from eojev.overlays.policy import PolicyLike


def load(
    name: PathLike | None = None,
    *,
    head: "HeadLike | None" = None,
    policy: "PolicyLike | None" = None,
    encoder: PathLike | None = None,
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
        name: `"small"`, `"quick"`, a Hub id, a folder or a server's address. The default is EO-Jev or, with a head that
            was taught on an encoder alone, none.
        head: Answers the questions that it was taught, in the model's place.
        policy: Adds `accepted` to every answer, with a `review_reason` where it is not.
        encoder: Where the head's encoder is, if it has moved.
        device: The default is cuda:0 when a GPU is visible, and else the CPU.
        dtype: That of the arithmetic. The default is the policy's or the head's. Without those it is bfloat16 where the
            device has units for it, and else float32 on a CPU and float16 on a GPU.
        quantize: `"int8"` holds the language model's weights in 8 bits.
        revision: A branch, tag or commit on the Hub.
        api_key: For a server. The default is the variable EOJEV_API_KEY.
        timeout: For a server, the seconds that a request may take. The default is 300.
        retries: For a server, how often a request is tried again. The default is 6.
        concurrency: For a server, how many requests are sent at once. The default is 8.
    """
    server_options = {"api_key": api_key, "timeout": timeout, "retries": retries, "concurrency": concurrency}
    options: dict[str, Any] = {"revision": revision, **server_options}
    if not (head or policy or encoder):
        return models.open_model(name or DEFAULT_MODEL, device=device, dtype=dtype, quantize=quantize, **options)
    from eojev.asking.loaders import ModelChoice  # These bring Arrow and GDAL, which a plain model does not need.
    from eojev.asking.overlaid import OverlaidModel

    choice = ModelChoice(str(name or DEFAULT_MODEL), device, None if dtype == "auto" else dtype, quantize, options)
    return OverlaidModel.load(
        choice, head, policy, is_optional=name is None, encoder=encoder, device=device, dtype=dtype
    )


def register() -> None:
    """Make transformers' `AutoModel` and `pipeline("decision")` run d3 checkpoints, such as EO-Jev, on this engine."""
    d3_runtime.register(models.read_images, _overlay)


def _overlay(model: DecisionModel, head: "HeadLike | None" = None, policy: "PolicyLike | None" = None) -> DecisionModel:
    """For a model that the pipeline has loaded."""
    from eojev.asking.overlaid import OverlaidModel

    return OverlaidModel.load(lambda: model, head, policy, device=getattr(model, "device", None))
