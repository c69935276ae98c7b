"""The features that a forward pass makes anyway, and that small heads learn from."""

from dataclasses import dataclass

EARLY_BLOCKS = 4
FAST_SIDE = 128
LAST_LAYER = -1


@dataclass(frozen=True)
class Tap:
    """Where in a network a feature is taken."""

    layers: tuple[int, ...]  # counted from 1
    input_size: int | None  # the side that an image is resized to, if not the model's own
    pooling: str


FEATURE_TAPS = {
    # The first blocks of the vision tower hold colour and texture.
    "early": Tap((EARLY_BLOCKS,), None, "mean and deviation"),
    "last": Tap((LAST_LAYER,), None, "mean"),
    # From a pass of its own, which stops after those blocks.
    "fast": Tap((EARLY_BLOCKS,), FAST_SIDE, "mean and deviation"),
    # Of an image-text model: the vector that it compares with words.
    "embedding": Tap((LAST_LAYER,), None, "projection"),
    # Of a d3 checkpoint's language model, one for each question.
    "hidden": Tap((LAST_LAYER,), None, "last token"),
}
