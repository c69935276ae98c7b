"""Progress bars that suit a terminal, a notebook and a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> Any:
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        items, description, mininterval=0.2 if is_watched else 20, smoothing=0.05, dynamic_ncols=True, **options
    )
