"""Writing files so that a reader, or a crash, never meets half of one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from eojev.core.errors import InputError, RunError

PathLike = str | os.PathLike[str]


def local_file(given: PathLike) -> Path:
    """For an input that cannot be read from a URL."""
    if "://" in os.fspath(given):
        raise InputError(f"cannot read {given} from its server; download it, and give the file")
    return Path(given).expanduser()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path beside `path`, and renames it to `path` once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.partial{path.suffix}")
    partial.unlink(missing_ok=True)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        partial.unlink(missing_ok=True)


def cannot_write(path: Path, error: OSError) -> OSError:
    """Names the file that the user knows, and not the hidden one."""
    if error.errno:
        return OSError(error.errno, os.strerror(error.errno), str(path))
    return OSError(f"cannot write {path}: {error}")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system drops the lock when its process dies, so a killed one leaves none behind."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise RunError(f"another process is writing {folder}") from None
    try:
        yield
    finally:
        lock.release()


def has_visible_content(path: Path) -> bool:
    """Whether `path` is a file, or a folder with more in it than hidden files."""
    return path.is_file() or any(path.glob("[!.]*"))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def refuse_other_content(path: Path, format_name: str) -> None:
    """A slip in `-o` must not replace a task, a manifest or a model's weights. Our formats name themselves early."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if format_name.encode() not in file.read(200):
                raise InputError(f"{path} exists and is not a file of the format {format_name}; write to another")
