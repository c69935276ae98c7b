"""Reads the versioned JSON in which runs, policies, heads and trainings describe themselves."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from d3_runtime import explain
from eojev.core.errors import InputError
from eojev.store.migrations import migrate

Record = TypeVar("Record", bound=BaseModel)


def read_stored(kind: type[Record], text: str | bytes, path: Path) -> Record:
    """`kind` has the fields `format` and `version`, whose defaults are what this release writes."""
    format_name = kind.model_fields["format"].default
    version = kind.model_fields["version"].default
    try:
        stored = json.loads(text)
    except ValueError:
        stored = None
    if not isinstance(stored, dict) or stored.get("format") != format_name:
        raise InputError(f"{path} is not a file of the format {format_name}")
    if stored.get("version") not in range(1, version + 1):
        raise InputError(
            f"{path} has format version {stored.get('version')}, and this release reads up to {version}; upgrade eojev"
        )
    try:
        current = migrate(stored)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: a field is missing or malformed ({error})") from None
    try:
        # A later release may add a field to this version. It could be a guard, so it is never passed over.
        return kind.model_validate(current, extra="forbid" if stored["version"] == version else "ignore")
    except ValidationError as error:
        unknown = [each["loc"] for each in error.errors() if each["type"] == "extra_forbidden"]
        if unknown:
            field = ".".join(map(str, unknown[0]))
            raise InputError(f"{path} has the field {field}, which this release does not know; upgrade eojev") from None
        raise InputError(f"{path} is damaged: {explain(error)}") from None
