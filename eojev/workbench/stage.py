"""What the three steps of the work have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from eojev.labelling.cards import Json
from eojev.results.handle import Results
from eojev.workbench.answers import Answers
from eojev.workbench.ledger import Ledger


class Proposal(NamedTuple):
    chip: int
    question: str
    draw: str


@dataclass(frozen=True)
class AuditFiles:
    """What one audit judged, and what came of it. The commands give the same from its two label files."""

    folder: Path

    @property
    def teach_labels(self) -> Path:
        return self.folder / "teach-labels.csv"

    @property
    def head(self) -> Path:
        return self.folder / "head.safetensors"

    @property
    def audit_labels(self) -> Path:
        return self.folder / "audit-labels.csv"

    @property
    def policy(self) -> Path:
        return self.folder / "policy.json"


@dataclass(frozen=True)
class Work:
    """All that lasts from step to step."""

    run: Results  # as it was opened
    own: Answers  # its answers then
    questions: Sequence[str]  # those that are labelled here
    seed: int
    ledger: Ledger
    folder: Path

    def audit_files(self, number: int | None = None) -> AuditFiles:
        """By default, of the latest audit."""
        return AuditFiles(self.folder / f"audit-{number or self.ledger.audits}")


class Stage(ABC):
    """Only `catch_up` may be slow. It replaces attributes whole, so other threads can read them at any time."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.ledger = work.ledger

    @property
    @abstractmethod
    def answers(self) -> Answers | None:
        """None until they are computed."""

    @abstractmethod
    def catch_up(self) -> None:
        """With the ledger. The worker calls it."""

    @abstractmethod
    def proposals(self, question: str) -> Iterator[Proposal]:
        """What to label next, as far as that is known yet."""

    @abstractmethod
    def progress(self, question: str) -> Json:
        """What the page says of one question in this step."""
