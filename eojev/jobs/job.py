"""Everything that a process needs to take part in a run. It holds no pixels and no model, so it travels well."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from d3_runtime import ImageEncoder
from eojev.errors import InputError
from eojev.heads.head import Head
from eojev.jobs.manifest import Escalation, Manifest, ModelIdentity
from eojev.jobs.plan import Plan
from eojev.models import Loader, ModelChoice, following, is_server
from eojev.predict import Batch, Cascade, Predictor
from eojev.sources import Source, SourceSpec
from eojev.task import Task
from eojev.trust.policy import Policy


@dataclass(frozen=True)
class Job:
    spec: SourceSpec
    task: Task
    plan: Plan
    load_model: Loader
    head: Head | None = None
    policy: Policy | None = None
    load_escalation: Loader | None = None

    def start(self, source: Source) -> "Started":
        """Load the models."""
        model, manifest, cascade = self.load_model(), Manifest.of(source, self.plan), None
        if (self.plan.fast or (self.head and self.head.needs_model)) and not isinstance(model, ImageEncoder):
            raise InputError(f"{model.name} gives answers only; --head and --fast need the features of a local model")
        manifest.model = ModelIdentity.of(model)
        if self.load_escalation and self.head and self.policy:
            second = model if self.load_escalation == self.load_model else self.load_escalation()
            cascade = Cascade(self.head, self.policy, second)
            identity = ModelIdentity.of(second)
            manifest.escalation = Escalation(model=identity, head=self.head.fingerprint, policy=self.policy.fingerprint)
        return Started(manifest, Predictor(source, model, self.plan, cascade))

    def following(self, model: ModelIdentity | None, escalation: Escalation | None, whose: str) -> "Job":
        """Models that were given no dtype get the recorded arithmetic."""
        first = following(self.load_model, model.arithmetic, whose) if model else self.load_model
        second = self.load_escalation
        if second == self.load_model:
            second = first
        elif second and escalation:
            second = following(second, escalation.model.arithmetic, whose)
        return replace(self, load_model=first, load_escalation=second)

    def on_device(self, device: str) -> "Job":
        """Local models that were left to choose their device get this one."""

        def placed(loader: Loader | None) -> Loader | None:
            if isinstance(loader, ModelChoice) and loader.device in (None, "cuda") and not is_server(loader.name):
                return replace(loader, device=device)
            return loader

        return replace(self, load_model=placed(self.load_model), load_escalation=placed(self.load_escalation))  # type: ignore[arg-type]


class Workforce(Protocol):
    """This process, or a cluster."""

    @property
    def manifest(self) -> Manifest: ...

    def batches(self, indices: np.ndarray) -> Generator[Batch]: ...


@dataclass(frozen=True)
class Started:
    manifest: Manifest
    predictor: Predictor

    def batches(self, indices: np.ndarray) -> Generator[Batch]:
        return self.predictor.batches(indices)
