"""Requests that the engine's tests share."""

import numpy as np
from PIL import Image

from d3_runtime import distribution

QUESTIONS = {
    "scene": {
        "type": "choice",
        "instructions": "What is the main land use in this image?",
        "criteria": {"airport": None, "harbor": "boats at piers", "farmland": None},
    },
    "car": {"type": "noul", "instructions": "Is there a car in this image?"},
    "damage": {"type": "score", "instructions": "How bad is the damage?", "criteria": ["none", "minor", "major"]},
}


def picture(width, height, seed=0):
    """Smooth patches with sharp noise, so that both resizing and position matter."""
    rng = np.random.default_rng(seed)
    patches = Image.fromarray(rng.integers(0, 200, (5, 7, 3), dtype=np.uint8)).resize((width, height))
    return Image.fromarray(np.array(patches) // 2 + rng.integers(0, 120, (height, width, 3), dtype=np.uint8))


def request(state="Aerial image.", images=(), questions=QUESTIONS):
    return {"state": state, "images": list(images), "questions": questions}


def flatten(answers):
    return np.array([p for answer in answers.values() for p in distribution(answer).values()])


def largest_difference(answers, others):
    assert list(answers) == list(others)
    return np.abs(flatten(answers) - flatten(others)).max()
