"""Open GDAL datasets. Each serves one thread, and only the latest stay open, so that any number of scenes can run."""

import contextlib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator

from rasterio.io import DatasetReader

MOST_OPEN = 256  # Many systems allow a process 1,024 open files in all.

# Needs no lock, which a finaliser could not take safely: each step on it is atomic. Dropping a dataset closes it.
_idle: OrderedDict[Hashable, DatasetReader] = OrderedDict()


class Handles:
    """Those of one raster."""

    def __init__(self) -> None:
        self._identity = object()
        self._keys: set[Hashable] = set()
        weakref.finalize(self, _forget, self._keys)

    @contextlib.contextmanager
    def borrowed(self, open_dataset: Callable[[], DatasetReader]) -> Iterator[DatasetReader]:
        """One that meets an error is not used again, since it remembers the blocks that failed."""
        key = self._identity, threading.get_ident()
        dataset = _idle.pop(key, None) or open_dataset()
        yield dataset
        self._keys.add(key)
        _idle[key] = dataset
        while len(_idle) > MOST_OPEN:
            _idle.popitem(last=False)


def _forget(keys: set[Hashable]) -> None:
    for key in keys:
        _idle.pop(key, None)
