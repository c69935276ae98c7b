"""All that was done in a run's workbench, as JSON Lines that are only ever added to."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from eojev.core.errors import RunError
from eojev.core.files import cannot_write, write_text
from eojev.store.formats import read_stored


class Header(BaseModel):
    format: Literal["eojev-workbench"] = "eojev-workbench"
    version: Literal[1] = 1
    id: str  # Browsers keep under it the labels that they could not send yet.


class Change(NamedTuple):
    chip: int
    question: str
    label: str | None  # None takes the label away.
    draw: str | None


class Target(BaseModel):
    model_config = ConfigDict(frozen=True)

    max_error: float = Field(default=0.1, gt=0, lt=1)
    confidence: float = Field(default=0.9, gt=0, lt=1)


class Entry(BaseModel):
    """It states every label that it sets, so it means the same whatever is applied to the run later."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    action: Literal["label", "undo", "import", "choose", "freeze", "aim", "stop", "resume", "void", "store"]
    request: str = ""  # A page that got no reply sends the same one again.
    changes: list[Change] = []
    before: list[Change] = []  # what undoing a label sets
    uses_head: bool | None = None
    target: Target | None = None
    seed: int | None = None  # of an audit's shuffle


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.exists():
            write_text(path, Header(id=os.urandom(8).hex()).model_dump_json() + "\n")
        content = path.read_bytes()
        # What follows the last line end was cut off by a kill, and was never reported as saved.
        self._size = content.rfind(b"\n") + 1
        header, _, entries = content[: self._size].partition(b"\n")
        self.id = read_stored(Header, header, path).id
        self.earlier = [self._parsed(line, number) for number, line in enumerate(entries.splitlines(), 2)]

    def add(self, entry: Entry) -> None:
        """Returns once the entry is on disk."""
        line = entry.model_dump_json(exclude_defaults=True).encode() + b"\n"
        try:
            with self._path.open("r+b") as file:
                file.truncate(self._size)
                file.seek(self._size)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise cannot_write(self._path, error) from None
        self._size += len(line)

    def _parsed(self, line: bytes, number: int) -> Entry:
        try:
            return Entry.model_validate_json(line)
        except ValidationError:
            raise RunError(f"line {number} of {self._path} is damaged; restore the file from a copy") from None
