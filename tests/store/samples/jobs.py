"""The jobs behind the stored samples. The release that wrote them and today's tests both run these."""

import numpy as np

from d3_runtime import DecisionModel, Logits

COLOUR = {"type": "choice", "instructions": "Which channel is brightest?", "criteria": ["red", "green", "blue"]}
MASS = {"type": "number", "unit": "Mg/ha", "edges": [0, 100, 200, 300], "after": ["colour"]}
LEVEL = {"type": "score", "instructions": "How bright?", "criteria": ["dark", "middling", "bright"]}
ONE_QUESTION = {"state": "A test at {gsd} m.", "questions": {"colour": COLOUR}}
CHAIN = {"state": "A test.", "questions": {"colour": COLOUR, "mass": MASS, "level": LEVEL}}

# For each sample head: the run that taught it, and its `features`.
HEADS = {
    "early": ("views", ["early"]),
    "last": ("views", ["last"]),
    "hidden": ("views", ["hidden"]),
    "colour": ("views", ["colour"]),
    "bands": ("views", ["bands"]),
    "own-answers": ("views", ["colour", "bands:optical", "answers"]),
    "model-answers": ("views", ["colour", "answers"]),
    "fast": ("fast", ["fast"]),
    "rows": ("rows", ["hidden"]),
}
TRAINING = {
    "steps": 4,
    "batch_size": 3,
    "learning_rate": 0.003,
    "text_rank": 0,
    "merger_rank": 2,
    "vision_rank": 0,
    "validation_share": 0.3,
    "device": "cpu",
    "dtype": "float32",
    "tile": 8,
}


def runs(folder):
    """The arguments of `eojev.run` for each sample run. `folder` holds the samples of one version."""
    inputs = folder / "inputs"
    scene = {"source": inputs / "scene.tif", "task": ONE_QUESTION, "tile": 8}
    views = {"optical": inputs / "optical.tif", "sar": inputs / "sar.tif"}
    return {
        "views": {"source": views, "task": CHAIN, "tile": 8},
        "fast": scene | {"fast": True},
        "rows": {"source": inputs / "rows.jsonl"},
        "unfinished-tiles": {"source": views, "task": CHAIN, "tile": 8, "stride": 6},
        "unfinished-footprints": scene | {"features": inputs / "plots.parquet", "aoi": inputs / "area.geojson"},
        "unfinished-cascade": scene
        | {"head": folder / "heads/fast.safetensors", "policy": folder / "fast-policy.json", "escalate": True},
    }


class EveryFeature(DecisionModel):
    """Gives each kind of feature that a model can. It meets Ctrl-C in the call after `calls_left`."""

    def __init__(self, calls_left=np.inf):
        super().__init__("sample", "sample-1")
        self.calls_left = calls_left
        self.questions_asked = 0

    def logits(self, requests):
        self.calls_left -= 1
        if self.calls_left < 0:
            raise KeyboardInterrupt
        self.questions_asked += sum(len(request.questions) for request in requests)
        return [{name: _answer(request, each) for name, each in request.questions.items()} for request in requests]

    def image_features(self, requests, *, fast=False):
        names = ["fast"] if fast else ["early", "last"]
        return [_vision([np.asarray(image) for image in images], names) for images in requests]


def _answer(request, question):
    pictures = [picture.pixels for picture in request.pictures]
    means = pictures[0].mean((0, 1)) if pictures else np.arange(3.0) * len(request.state)
    features = _vision(pictures, ["early", "last"]) | {"hidden": np.append(means / 50, len(question.instructions))}
    return Logits(np.resize(means / 32, len(question.keys)), 1, features)


def _vision(pictures, names):
    summaries = {"early": np.mean, "last": np.max, "fast": np.median}
    if not pictures:
        return {}
    return {name: np.concatenate([summaries[name](each, (0, 1)) / 7 for each in pictures]) for name in names}
