"""A stand-in model whose answers can be checked by eye."""

import time

import numpy as np

from d3_runtime import DecisionModel, Logits

COLOUR = {"type": "choice", "instructions": "Which channel is brightest?", "criteria": ["red", "green", "blue"]}
TASK = {"state": "A test.", "questions": {"colour": COLOUR}}


class ChannelModel(DecisionModel):
    """Option i gets the brightest value of channel i in the last image."""

    def __init__(self, delay=0.0, fingerprint="channels-1"):
        super().__init__("channels", fingerprint)
        self.delay, self.requests, self.calls = delay, [], 0

    def logits(self, requests):
        self.requests += requests
        self.calls += 1
        time.sleep(self.delay * len(requests))
        return [{name: self._answer(request, each) for name, each in request.questions.items()} for request in requests]

    def image_features(self, requests, *, fast=False):
        names = ["fast"] if fast else ["early", "last"]
        return [dict.fromkeys(names, _describe(np.asarray(images[-1]))) for images in requests]

    def _answer(self, request, question):
        pixels = request.pictures[-1].pixels if request.pictures else np.zeros((1, 1, 3))
        features = dict.fromkeys(["early", "last"], _describe(pixels))
        return Logits(np.resize(pixels.max((0, 1)) / 32, len(question.keys)), 1, features)


class Interrupted(ChannelModel):
    """Meets Ctrl-C in its third batch."""

    def logits(self, requests):
        if self.calls == 2:
            raise KeyboardInterrupt
        return super().logits(requests)


def _describe(pixels):
    """How sharply the brightness changes across and down, which colour statistics cannot tell."""
    return np.array([np.abs(np.diff(pixels.astype(float), axis=axis)).sum() / pixels.size for axis in (0, 1)])
