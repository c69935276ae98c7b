"""Run EO-Jev style decision models on satellite and aerial imagery."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from d3_runtime import DecisionError as DecisionError
    from eojev.models import load as load
    from eojev.models import register as register
    from eojev.samples import sample as sample

# Imported on first use, so that `import eojev` and `eojev --help` stay instant.
_HOMES = {
    "DecisionError": "d3_runtime",
    "load": "eojev.models",
    "register": "eojev.models",
    "sample": "eojev.samples",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eojev' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
