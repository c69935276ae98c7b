"""How much a run computes for each chip."""

from collections.abc import Collection

from pydantic import BaseModel, ConfigDict

from eojev.core.features import FeatureSpec
from eojev.tasks.questions import Questions, with_earlier


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True)

    asked: tuple[str, ...] = ()  # the questions that go through the language model
    vision: bool = False  # the features of the whole vision tower, which asking gives anyway
    fast: bool = False
    band_statistics: bool = False

    @classmethod
    def of(cls, questions: Questions, answered: Collection[str], features: Collection[FeatureSpec]) -> "Plan":
        """The least that gives `features`, and the model's answers to the questions `answered`."""
        read_by_features = [spec.question for spec in features if spec.question]
        asked = tuple(with_earlier(questions, [*answered, *read_by_features]))
        kinds = {spec.kind for spec in features}
        return cls(
            asked=asked,
            vision=bool(asked) or not kinds.isdisjoint({"early", "last", "embedding"}),
            fast="fast" in kinds,
            band_statistics="bands" in kinds,
        )

    def model_features(self, fingerprint: str) -> list[FeatureSpec]:
        """All that the model with this fingerprint may give under the plan."""
        specs = []
        if self.vision:
            specs += [FeatureSpec.of_network("early", fingerprint), FeatureSpec.of_network("last", fingerprint)]
        if self.fast:
            specs.append(FeatureSpec.of_network("fast", fingerprint))
        if self.vision or self.fast:
            specs.append(FeatureSpec.of_network("embedding", fingerprint))
        for question in self.asked:
            specs.append(FeatureSpec.of_network("hidden", fingerprint, question))
            specs.append(FeatureSpec.of_answers(question, fingerprint))
        return specs

    def covers(self, other: "Plan") -> bool:
        return (
            set(self.asked) >= set(other.asked)
            and self.vision >= other.vision
            and self.fast >= other.fast
            and self.band_statistics >= other.band_statistics
        )

    def __str__(self) -> str:
        work = []
        if self.asked:
            work.append(f"the model's answers to {', '.join(self.asked)}")
        elif self.vision:
            work.append("vision features")
        if self.fast:
            work.append("the fast pass")
        if self.band_statistics:
            work.append("band statistics")
        return " and ".join(work) or "colour statistics"
