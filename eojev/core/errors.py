"""The product's own errors. All descend from `DecisionError`."""

import contextlib
from collections.abc import Iterator

from pydantic import ValidationError

from d3_runtime import DecisionError as DecisionError
from d3_runtime import ImageError, explain


class InputError(DecisionError, ValueError):
    """A task, source, label file or option cannot be used as it is."""


class RenderingError(ImageError):
    """The pixels can be read, but how to show them is not clear."""


class RunError(DecisionError):
    """A run's folder cannot be used for what was asked."""


@contextlib.contextmanager
def validating_input() -> Iterator[None]:
    """Around the building of a pydantic model from what a user gave."""
    try:
        yield
    except ValidationError as error:
        raise InputError(explain(error)) from None


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional part."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'install the extra "{extra}": pip install ".[{extra}]" in a clone of eojev'
        raise DecisionError(f"{purpose} needs {error.name}; {advice}") from None
