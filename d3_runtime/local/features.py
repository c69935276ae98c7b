"""Pools what the vision tower saw into the features of `d3_runtime.protocol.features`."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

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
    patches = patches.detach().float()
    mean = patches.mean(-2)
    # Several times as fast as `torch.std`, which is slow along any axis but the last.
    deviation = ((patches - mean.unsqueeze(-2)).square().sum(-2) / (patches.shape[-2] - 1)).sqrt()
    return torch.cat([mean, deviation], dim=-1)


def by_request(kind: str, rows: np.ndarray, requests: Sequence[Sized]) -> list[dict[str, np.ndarray]]:
    """`rows` has the features of each request's images in turn. A request gets its own end to end."""
    ends = np.cumsum([len(request) for request in requests])
    return [{kind: own.ravel()} if len(own) else {} for own in np.split(rows, ends)[:-1]]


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
