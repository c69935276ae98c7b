"""The folder of a run that was given none."""

import shutil
import tempfile
import weakref
from pathlib import Path


class Scratch:
    """It lasts as long as any results refer to it. Parts on disk keep a large run's memory bounded."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="eojev-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
