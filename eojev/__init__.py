"""Run EO-Jev style decision models on satellite and aerial imagery."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from d3_runtime import DecisionError as DecisionError
    from eojev.heads.head import Head as Head
    from eojev.heads.teaching import teach as teach
    from eojev.imagery.whole import read as read
    from eojev.jobs.applied import apply as apply
    from eojev.jobs.runner import run as run
    from eojev.labelling.page import review as review
    from eojev.models import load as load
    from eojev.models import register as register
    from eojev.results import Results as Results
    from eojev.results import open_run as open_run
    from eojev.samples import sample as sample
    from eojev.task import Task as Task
    from eojev.training.adaptation import adapt as adapt
    from eojev.trust.calibration import calibrate as calibrate
    from eojev.trust.estimation import estimate as estimate
    from eojev.trust.evaluation import evaluate as evaluate
    from eojev.trust.policy import Policy as Policy

# Imported on first use, so that `import eojev` and `eojev --help` stay instant.
_HOMES = {
    "DecisionError": "d3_runtime",
    "Head": "eojev.heads.head",
    "Policy": "eojev.trust.policy",
    "Results": "eojev.results",
    "Task": "eojev.task",
    "adapt": "eojev.training.adaptation",
    "apply": "eojev.jobs.applied",
    "calibrate": "eojev.trust.calibration",
    "estimate": "eojev.trust.estimation",
    "evaluate": "eojev.trust.evaluation",
    "load": "eojev.models",
    "open_run": "eojev.results",
    "read": "eojev.imagery.whole",
    "register": "eojev.models",
    "review": "eojev.labelling.page",
    "run": "eojev.jobs.runner",
    "sample": "eojev.samples",
    "teach": "eojev.heads.teaching",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eojev' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
