"""What a head's file says about it, beside its tensors."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from eojev.core.features import FeatureSpec
from eojev.overlays.binding import Binding
from eojev.overlays.familiarity import Familiarity


class FitReport(BaseModel):
    """What one question's head reads, and how it did on labels that it had not seen."""

    model_config = ConfigDict(frozen=True)

    features: dict[str, int]  # the name and size of each, in order
    regularisation: float
    temperature: float | None = None  # The weights include it.
    labels: int
    scored_labels: int  # those that cross-validation could test
    unlabelled_options: list[str]  # It never gives these answers.
    untested_options: list[str] = []  # The scores leave these out.
    metric: Literal["accuracy", "r2"]
    scores: dict[str, float | None]  # of the head, the model alone and colour statistics
    familiarity: Familiarity | None = None  # of a number: the chips on which its errors were measured

    def with_expected_score(self, expected: float) -> "FitReport":
        """Where the labels are the hard chips, the head's score is that on the run. The others stay comparable."""
        on_the_labels = {"head_on_labels" if name == "head" else name: score for name, score in self.scores.items()}
        return self.model_copy(update={"scores": {"head": expected, **on_the_labels}})


class HeadDescription(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal["eojev-head"] = "eojev-head"
    version: Literal[2] = 2
    binding: Binding
    features: list[FeatureSpec]  # all that its questions read
    lessons: dict[str, FitReport]  # by question

    def read_by(self, question: str) -> dict[FeatureSpec, int]:
        """The features of one question, in order, with their sizes."""
        by_name = {spec.name: spec for spec in self.features}
        return {by_name[name]: size for name, size in self.lessons[question].features.items()}
