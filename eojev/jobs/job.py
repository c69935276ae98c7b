"""Everything that a process needs to take part in a run. It holds no model, so it travels well."""

from collections.abc import Collection, Generator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from d3_runtime import DecisionModel, ImageEncoder
from eojev.asking.cascade import Cascade
from eojev.asking.encoders import EncoderChoice
from eojev.asking.loaders import Loader, following, may_choose_a_gpu, on_gpu
from eojev.asking.predict import Batch, Predictor
from eojev.core.errors import InputError
from eojev.overlays.head import Head
from eojev.overlays.policy import Policy
from eojev.sources.base import Source
from eojev.sources.spec import SourceSpec
from eojev.store.agreement import Agreement
from eojev.store.identity import ModelIdentity, Models
from eojev.store.manifest import Manifest
from eojev.store.plan import Plan
from eojev.tasks.task import Task


class Executor(Protocol):
    """What computes a run's chips: this process, or a cluster."""

    @property
    def manifest(self) -> Manifest: ...

    def batches(self, indices: np.ndarray) -> Generator[Batch]: ...

    def escalations(self, rows: pa.Table) -> Generator[Batch]:
        """Stored rows, in the order of their chips, with the answers that they lack from the cascade's model."""


@dataclass(frozen=True)
class LocalExecutor:
    manifest: Manifest
    predictor: Predictor

    def batches(self, indices: np.ndarray) -> Generator[Batch]:
        return self.predictor.batches(indices)

    def escalations(self, rows: pa.Table) -> Generator[Batch]:
        return self.predictor.escalations(rows)


@dataclass(frozen=True)
class Job:
    spec: SourceSpec
    task: Task
    plan: Plan
    load_model: Loader
    head: Head | None = None
    policy: Policy | None = None
    load_escalation: Loader | None = None
    load_encoder: EncoderChoice | None = None
    agree: float | None = None
    is_model_named: bool = True  # The default one is never loaded for nothing.

    def manifest(self, source: Source) -> Manifest:
        """As far as it is known before any model is loaded."""
        agreement = Agreement(share=self.agree) if self.agree else None
        return Manifest.of(source, self.plan).model_copy(update={"agreement": agreement})

    def start(self, source: Source) -> LocalExecutor:
        """Load the models."""
        encoder = self.load_encoder() if self.load_encoder else None
        model = self._loaded_model(source) if self._needs_the_model else None
        escalation = None
        if self.load_escalation:
            escalation = model if model and self.load_escalation == self.load_model else self.load_escalation()
            _check_questions(escalation, source, self.head.questions if self.head else source.questions)
        cascade = Cascade(self.head, self.policy) if escalation and self.head and self.policy else None
        models = Models(
            model=ModelIdentity.of(model) if model else None,
            encoder=encoder.identity if encoder else None,
            escalation=ModelIdentity.of(escalation) if escalation else None,
        )
        predictor = Predictor(source, self.plan, model, encoder, escalation, cascade)
        return LocalExecutor(self.manifest(source).with_models(models), predictor)

    def following(self, recorded: Models, whose: str) -> "Job":
        """Models that were given no dtype get the recorded arithmetic."""
        job = self
        if recorded.model:
            job = job.with_model(following(job.load_model, recorded.model.arithmetic, whose))
        has_followed = recorded.model and job.load_escalation == job.load_model
        if job.load_escalation and recorded.escalation and not has_followed:
            job = replace(job, load_escalation=following(job.load_escalation, recorded.escalation.arithmetic, whose))
        if job.load_encoder and recorded.encoder:
            job = replace(job, load_encoder=job.load_encoder.following(recorded.encoder))
        return job

    def with_model(self, load_model: Loader) -> "Job":
        """A cascade that asks the run's own model goes on doing so."""
        is_shared = self.load_escalation == self.load_model
        return replace(self, load_model=load_model, load_escalation=load_model if is_shared else self.load_escalation)

    @property
    def may_choose_a_gpu(self) -> bool:
        return any(map(may_choose_a_gpu, (self.load_model, self.load_escalation, self.load_encoder)))

    def on_gpu(self, device: str) -> "Job":
        return replace(
            self,
            load_model=on_gpu(self.load_model, device),
            load_escalation=on_gpu(self.load_escalation, device),
            load_encoder=on_gpu(self.load_encoder, device),
        )

    @property
    def _needs_the_model(self) -> bool:
        return self.plan.vision or (self.load_encoder is None and (self.plan.fast or self.is_model_named))

    def _loaded_model(self, source: Source) -> DecisionModel:
        model = self.load_model()
        gives_the_fast_pass = self.plan.fast and self.load_encoder is None
        is_read_by_the_head = self.head is not None and any(spec.is_from_a_network for spec in self.head.model_features)
        if (gives_the_fast_pass or is_read_by_the_head) and not isinstance(model, ImageEncoder):
            raise InputError(f"{model.name} gives answers only; --head and --fast need the features of a local model")
        _check_questions(model, source, self.plan.asked)
        return model


def _check_questions(model: DecisionModel, source: Source, names: Collection[str]) -> None:
    """Once for the run, where every chip would fail alike."""
    questions = {name: question for name, question in source.questions.items() if name in names}
    model.check_questions(questions, images=max(1, len(source.viewer.views)))
