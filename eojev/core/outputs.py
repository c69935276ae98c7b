"""Files for people: exports, maps and pages. One replaces another only if eojev wrote that, and nobody has changed it.

Each has a receipt in a hidden folder beside it, since a CSV file or a picture cannot say who wrote it.
"""

import contextlib
import itertools
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from eojev.core.digests import sha256_of_file
from eojev.core.errors import InputError
from eojev.core.files import cannot_write, write_text
from eojev.core.names import counted

log = logging.getLogger(__name__)

RECEIPTS = ".eojev"

AreAlike = Callable[[Path, Path], bool]


class Labels(NamedTuple):
    """Those of a person that an output holds."""

    number: int = 0
    run: str = ""  # a digest of its folder


NO_LABELS = Labels()


class Receipt(BaseModel):
    format: Literal["eojev-receipt"] = "eojev-receipt"
    version: Literal[1] = 1
    digests: list[str] = []  # of the file, and of the one before, which a kill may have left in its place
    labels: Labels = NO_LABELS

    @classmethod
    def of(cls, path: Path) -> "Receipt":
        try:
            return cls.model_validate_json(_receipt_file(path).read_bytes())
        except (FileNotFoundError, ValidationError):
            return cls()


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yields a path of the same name in an empty hidden folder. What is written there can then be published."""
    folder = path.parent / RECEIPTS / f"{path.name}.partial"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder / path.name
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.parent.rmdir()


def write_output(path: Path, content: bytes, are_alike: AreAlike | None = None) -> None:
    with drafting(path) as draft:
        draft.write_bytes(content)
        refuse_to_replace(path, draft, are_alike=are_alike)
        publish(draft, path)


def refuse_to_replace(path: Path, draft: Path, labels: Labels = NO_LABELS, are_alike: AreAlike | None = None) -> None:
    """`labels` are those of the draft. `are_alike` says whether a file with no receipt may go all the same."""
    if not _has_content(path):
        return
    receipt = Receipt.of(path)
    digest = sha256_of_file(path)
    if digest not in receipt.digests:
        if digest == sha256_of_file(draft) or (are_alike and are_alike(path, draft)):
            return
        why = "has been changed since eojev wrote it" if receipt.digests else "eojev has no record of writing it"
        raise InputError(f"{path} exists and {why}. Write to another file, or delete that one first")
    held = receipt.labels
    kept = labels.number if held.run == labels.run else 0
    if held.number > kept:
        raise InputError(
            f"{path} exists and holds {counted(held.number, 'label')}, which this would lose. "
            "Write to another file, or delete that one first"
        )


def set_aside_if_changed(paths: Sequence[Path]) -> None:
    """For a run's own maps, which must be up to date, and so cannot be refused."""
    for path in paths:
        if _has_content(path) and sha256_of_file(path) not in Receipt.of(path).digests:
            names = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
            kept = path.rename(next(name for name in names if not name.exists()))
            log.warning("%s may hold changes of yours, so it is kept as %s.", path, kept.name)


def publish(draft: Path, path: Path, labels: Labels = NO_LABELS) -> None:
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    receipt = Receipt(digests=[sha256_of_file(draft), *Receipt.of(path).digests[:1]], labels=labels)
    write_text(_receipt_file(path), receipt.model_dump_json())
    draft.replace(path)


def _receipt_file(path: Path) -> Path:
    return path.parent / RECEIPTS / f"{path.name}.json"


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
