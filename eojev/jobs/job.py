"""Everything that a process needs to take part in a run. It holds no model, so it travels well."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from d3_runtime import ImageEncoder
from eojev.asking.cascade import Cascade
from eojev.asking.loaders import Loader, following, may_choose_a_gpu, on_gpu
from eojev.asking.predict import Batch, Predictor
from eojev.core.errors import InputError
from eojev.overlays.head import Head
from eojev.overlays.policy import Policy
from eojev.sources.base import Source
from eojev.sources.spec import SourceSpec
from eojev.store.identity import ModelIdentity
from eojev.store.manifest import Manifest
from eojev.store.plan import Plan
from eojev.tasks.task import Task


class Executor(Protocol):
    """What computes a run's chips: this process, or a cluster."""

    @property
    def manifest(self) -> Manifest: ...

    def batches(self, indices: np.ndarray) -> Generator[Batch]: ...


@dataclass(frozen=True)
class LocalExecutor:
    manifest: Manifest
    predictor: Predictor

    def batches(self, indices: np.ndarray) -> Generator[Batch]:
        return self.predictor.batches(indices)


@dataclass(frozen=True)
class Job:
    spec: SourceSpec
    task: Task
    plan: Plan
    load_model: Loader
    head: Head | None = None
    policy: Policy | None = None
    load_escalation: Loader | None = None

    def start(self, source: Source) -> LocalExecutor:
        """Load the models."""
        model = self.load_model()
        head_reads_a_network = self.head is not None and any(spec.is_from_a_network for spec in self.head.features)
        if (self.plan.fast or head_reads_a_network) and not isinstance(model, ImageEncoder):
            raise InputError(f"{model.name} gives answers only; --head and --fast need the features of a local model")
        cascade = None
        if self.load_escalation and self.head and self.policy:
            second = model if self.load_escalation == self.load_model else self.load_escalation()
            cascade = Cascade(self.head, self.policy, second)
        escalation = ModelIdentity.of(cascade.model) if cascade else None
        manifest = Manifest.of(source, self.plan).with_models(ModelIdentity.of(model), escalation)
        return LocalExecutor(manifest, Predictor(source, model, self.plan, cascade))

    def following(self, model: ModelIdentity | None, escalation: ModelIdentity | None, whose: str) -> "Job":
        """Models that were given no dtype get the recorded arithmetic."""
        job = self.with_model(following(self.load_model, model.arithmetic, whose)) if model else self
        if job.load_escalation and job.load_escalation != job.load_model and escalation:
            return replace(job, load_escalation=following(job.load_escalation, escalation.arithmetic, whose))
        return job

    def with_model(self, load_model: Loader) -> "Job":
        """A cascade that asks the run's own model goes on doing so."""
        is_shared = self.load_escalation == self.load_model
        return replace(self, load_model=load_model, load_escalation=load_model if is_shared else self.load_escalation)

    @property
    def may_choose_a_gpu(self) -> bool:
        return may_choose_a_gpu(self.load_model) or may_choose_a_gpu(self.load_escalation)

    def on_gpu(self, device: str) -> "Job":
        second = on_gpu(self.load_escalation, device) if self.load_escalation else None
        return replace(self, load_model=on_gpu(self.load_model, device), load_escalation=second)
