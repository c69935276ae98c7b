"""The folder of a run that was given none."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path

Files = Mapping[str, bytes]  # by their paths in the folder


class Scratch:
    """It lasts as long as any results refer to it. Parts on disk keep a large run's memory bounded."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="eojev-"))
        weakref.finalize(self, _remove, self.path, os.getpid())

    def __reduce__(self) -> tuple[Callable[[Files], "Scratch"], tuple[Files]]:
        """A pickle or a deep copy takes the files along, since this folder may be gone when that is used."""
        paths = [path for path in self.path.rglob("*") if path.is_file()]
        return _holding, ({path.relative_to(self.path).as_posix(): path.read_bytes() for path in paths},)


def _holding(files: Files) -> Scratch:
    scratch = Scratch()
    for name, content in files.items():
        path = scratch.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return scratch


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked process inherits the object, and must leave its parent's folder alone.
        shutil.rmtree(folder, ignore_errors=True)
