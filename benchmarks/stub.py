"""A model that takes a fixed time, so that all the rest can be measured. Its answer is the first pixel."""

import time

import numpy as np

from d3_runtime import DecisionModel, Logits


class Stub(DecisionModel):
    def __init__(self, seconds_per_chip: float = 0.0, batch_size: int = 64) -> None:
        super().__init__("stub", "stub")
        self.seconds_per_chip, self.batch_size = seconds_per_chip, batch_size

    def logits(self, requests):
        time.sleep(self.seconds_per_chip * len(requests))
        return [
            {
                name: Logits(np.resize(each.pictures[0].pixels[0, 0] / 32, len(q.keys)), 1)
                for name, q in each.questions.items()
            }
            for each in requests
        ]
