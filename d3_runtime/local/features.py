"""Compact summaries of what the vision tower saw. A forward pass makes them anyway, and small heads learn from them.

early   the mean and deviation over patches after the fourth block, which hold colour and texture
last    the mean over patches of the tower's output
hidden  a d3 checkpoint's last hidden state, one for each question
fast    `early` for the image at 128 pixels, from a pass of its own that stops at that block
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

EARLY_BLOCKS = 4
FAST_SIDE = 128

Features = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class EncodedImage:
    embedding: Tensor  # [tokens, hidden], for the language model
    early: Tensor
    last: Tensor

    def without_embedding(self) -> "EncodedImage":
        return EncodedImage(torch.empty(0), self.early, self.last)


def mean_and_deviation(patches: Tensor) -> Tensor:
    """Over the second to last axis."""
    deviation, mean = torch.std_mean(patches.detach().float(), dim=-2)
    return torch.cat([mean, deviation], dim=-1)


def vision_features(requests: Sequence[Sequence[EncodedImage]]) -> list[dict[str, np.ndarray]]:
    """For each request, those of its images end to end. They leave the device in one copy."""
    images = [image for request in requests for image in request]
    if not images:
        return [{} for _ in requests]
    packed = torch.stack([torch.cat([image.early, image.last]) for image in images]).cpu().numpy()
    split = len(images[0].early)
    return [
        {"early": rows[:, :split].ravel(), "last": rows[:, split:].ravel()} if len(rows) else {}
        for rows in np.split(packed, np.cumsum([len(request) for request in requests])[:-1])
    ]
