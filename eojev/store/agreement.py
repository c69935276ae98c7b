"""How far a run with `--agree` has come. Each sample is recorded before the model is asked about it."""

from pydantic import BaseModel, ConfigDict

CONFIDENCE = 0.9


class Agreement(BaseModel):
    model_config = ConfigDict(frozen=True)

    share: float  # of the chips, whose answers are to equal the model's own
    confidence: float = CONFIDENCE
    rounds: list[list[int]] = []  # the chips that teach the head
    forecasts: list[float] = []  # of all calls, as expected after each round but the last
    # These three are set together, when the head is final.
    head: str | None = None  # its fingerprint. None if no head would pay.
    sample: list[int] | None = None  # the random chips that test it
    failed: list[int] = []  # could not be drawn, so the head never answers them
    # And these two when the sample is answered.
    is_tested: bool = False
    threshold: float | None = None  # None if the model answers everything

    @property
    def taught(self) -> list[int]:
        return [chip for chips in self.rounds for chip in chips]

    @property
    def risk(self) -> float:
        """What the test may take. The other half is kept for what it cannot see, such as a batch's rounding."""
        return (1 - self.confidence) / 2

    def promise(self) -> str:
        """Of a finished run's own answers."""
        if self.threshold is None:
            return "The model gave every answer: no head that stands in for it could be certified at a saving."
        return (
            f"With {self.confidence:.0%} confidence, at least {self.share * 100:g}% of the chips have the answers that "
            "the model alone would give. Only an audit can say how many of those are right."
        )
