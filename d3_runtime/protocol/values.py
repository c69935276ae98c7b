"""The JSON values of a request: a state, an instruction, a description."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from d3_runtime.protocol.errors import RequestError, unknown_name

MAX_NESTING = 64


def render_value(value: Any) -> str:
    """A JSON value as it stands in a prompt: text as it is, null as nothing, anything else as JSON."""
    if value is None:
        return ""
    _refuse_deep_nesting(value)
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, allow_nan=False)
        text.encode()
    except UnicodeEncodeError:
        raise RequestError("the text is not valid Unicode (it holds a lone surrogate)") from None
    except (TypeError, ValueError) as error:
        raise RequestError(f"expected text or a JSON value ({error})") from None
    return text


def any_of(placeholders: Collection[str]) -> re.Pattern[str]:
    """Matches the longest of them first."""
    return re.compile("|".join(map(re.escape, sorted(placeholders, key=len, reverse=True))))


def substitute(value: Any, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]) -> Any:
    """`value` with `pattern` replaced in all its strings, in reading order. Keys stay as they are."""

    def walk(part: Any, depth: int) -> Any:
        if isinstance(part, str):
            return pattern.sub(replacement, part)
        if depth > 2 * MAX_NESTING:
            return part  # `render_value` will refuse it.
        if isinstance(part, Mapping):
            return {key: walk(each, depth + 1) for key, each in part.items()}
        if isinstance(part, list | tuple):
            return [walk(each, depth + 1) for each in part]
        return part

    return walk(value, 0)


def refuse_unknown_keys(raw: Mapping[Any, Any], known: Collection[str]) -> None:
    for key in raw:
        if key not in known:
            raise RequestError(unknown_name("key", key, known))


def _refuse_deep_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        # By identity, so that a value that contains itself cannot multiply.
        containers = {id(item): item for item in level if isinstance(item, Mapping | list | tuple)}.values()
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, Mapping) else item)]
    raise RequestError(f"JSON is nested more than {MAX_NESTING} levels deep")
