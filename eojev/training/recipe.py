"""The settings of a training. The defaults are those of EO-Jev's own."""

import math

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

PASSES = 3
WARM_UP_STEPS = 400
LONGEST_WARM_UP = 0.1  # of the steps. EO-Jev's 400 of 20,000 would be all of a short training.
FINAL_RATE = 0.1  # of the learning rate, at the last step
VISION_RATE = 0.2  # of the learning rate, for the vision tower
GRADIENT_NORM = 1.0  # at which gradients are clipped
RANKED_WEIGHT = 0.25  # of the ranked probability score in the loss


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: PositiveInt | None = None
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 1e-4
    text_rank: NonNegativeInt = 32
    merger_rank: NonNegativeInt = 64
    vision_rank: NonNegativeInt = 16
    replay_share: float = Field(default=0.2, ge=0, lt=1)
    flips: bool = True
    validation_share: float = Field(default=0.1, ge=0, lt=1)
    validate_every: PositiveInt | None = None
    seed: NonNegativeInt = 0

    @property
    def ranks(self) -> dict[str, int]:
        return {"text": self.text_rank, "merger": self.merger_rank, "vision": self.vision_rank}

    @property
    def replayed(self) -> int:
        """How many questions of each batch are general ones."""
        return min(round(self.replay_share * self.batch_size), self.batch_size - 1)

    def steps_for(self, questions: int) -> int:
        return self.steps or math.ceil(PASSES * questions / (self.batch_size - self.replayed))


def rate_factor(step: int, steps: int) -> float:
    """A linear warm-up, then a cosine down to a tenth. Steps count from 0."""
    warm_up = min(WARM_UP_STEPS, math.floor(LONGEST_WARM_UP * steps))
    if step < warm_up:
        return (step + 1) / warm_up
    angle = math.pi * (step - warm_up) / max(1, steps - 1 - warm_up)
    return FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(angle)) / 2
