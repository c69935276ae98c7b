"""Users' text as the names of files and columns."""

import re
from collections.abc import Iterable


def file_stem(text: str) -> str:
    """Any text as a harmless part of a file name."""
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:60] or "question"


def distinct_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Renamed where they clash, also by letter case alone, as they would in a GeoPackage or on some file systems."""
    seen = {name.casefold() for name in taken}
    distinct = []
    for name in names:
        candidate, number = name, 1
        while candidate.casefold() in seen:
            number += 1
            candidate = f"{name}_{number}"
        seen.add(candidate.casefold())
        distinct.append(candidate)
    return distinct


def counted(count: int, noun: str) -> str:
    """Such as "1 chip" and "1,200 chips"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
