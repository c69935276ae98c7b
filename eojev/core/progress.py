"""Progress bars that suit a terminal, a notebook and a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, description: str, **tqdm_options: Any) -> tqdm:
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.2 if is_watched else 20
    return tqdm(items, description, mininterval=interval, smoothing=0.05, dynamic_ncols=True, **tqdm_options)
