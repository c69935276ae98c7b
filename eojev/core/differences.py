"""Says how something differs from what was recorded of it."""

from collections.abc import Iterable, Iterator


def changes(what: str, before: object, after: object) -> Iterator[str]:
    """One line if the two differ, and none if not."""
    if before != after:
        yield f"{what}: was {_shown(before)}, now {_shown(after)}"


def option_changes(before: object, after: object, fields: Iterable[str]) -> Iterator[str]:
    """For attributes that are named as the command's options are."""
    for field in fields:
        option = "--" + field.replace("_", "-")
        yield from changes(option, getattr(before, field), getattr(after, field))


def indented(differences: Iterable[str]) -> str:
    """To follow a colon in an error message."""
    return "".join(f"\n  {difference}" for difference in differences)


def _shown(value: object) -> str:
    if value is None or value == "":
        return "not set"
    return repr(value) if isinstance(value, str) else str(value)
