"""How much a run computes for each chip."""

from collections.abc import Collection

from pydantic import BaseModel, ConfigDict

from eojev.questions import Questions, with_earlier


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True)

    asked: tuple[str, ...] = ()  # the questions that go through the language model
    vision: bool = False  # the features of the whole vision tower, which asking gives anyway
    fast: bool = False
    band_statistics: bool = False

    @classmethod
    def of(cls, questions: Questions, answers: Collection[str], features: Collection[str]) -> "Plan":
        """The least that gives the model's `answers` to those questions, and `features`."""
        kinds = [name.partition(":") for name in features]
        own = [question for kind, _, question in kinds if kind in ("hidden", "answers")]
        asked = tuple(with_earlier(questions, [*answers, *own]))
        return cls(
            asked=asked,
            vision=bool(asked) or "early" in features or "last" in features,
            fast="fast" in features,
            band_statistics=any(kind == "bands" for kind, _, _ in kinds),
        )

    def covers(self, other: "Plan") -> bool:
        flags = ("vision", "fast", "band_statistics")
        return set(self.asked) >= set(other.asked) and all(getattr(self, f) >= getattr(other, f) for f in flags)

    def __str__(self) -> str:
        work = {
            f"the model's answers to {', '.join(self.asked)}": self.asked,
            "vision features": self.vision and not self.asked,
            "the fast pass": self.fast,
            "band statistics": self.band_statistics,
        }
        return " and ".join(text for text, done in work.items() if done) or "colour statistics"
