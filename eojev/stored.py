"""Reads the versioned JSON in which runs, policies and heads describe themselves."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from d3_runtime import explain
from eojev.errors import InputError

Record = TypeVar("Record", bound=BaseModel)


def read_stored(kind: type[Record], text: str | bytes, path: Path) -> Record:
    """`kind` has the fields `format` and `version`, whose defaults are what this release writes."""
    format_name, version = (kind.model_fields[field].default for field in ("format", "version"))
    try:
        stored = json.loads(text)
    except ValueError:
        stored = None
    if not isinstance(stored, dict) or stored.get("format") != format_name:
        raise InputError(f"{path} is not a file of the format {format_name}")
    if stored.get("version") != version:
        raise InputError(
            f"{path} has format version {stored.get('version')}, and this release reads {version}; upgrade eojev"
        )
    try:
        return kind.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {explain(error)}") from None
