"""The product's own errors. All descend from `DecisionError`."""

from d3_runtime import DecisionError, ImageError


class InputError(DecisionError, ValueError):
    """A task, source, label file or option cannot be used as it is."""


class RenderingError(ImageError):
    """The pixels can be read, but how to show them is not clear."""


class RunError(DecisionError):
    """A run's folder cannot be used for what was asked."""
