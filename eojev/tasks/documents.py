"""YAML and JSON as people type them: words stay words, and a repeated key is an error, not a silent loss."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from eojev.core.errors import InputError

MOST_EXPANDED = 1_000_000
_JSON_LITERAL = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d+)?")


def read_document(path: Path) -> Any:
    try:
        # No encoding is guessed here, since a wrong guess would reach the prompt unseen.
        content = path.read_bytes()
        if path.suffix.lower() == ".json":
            return _parse_json(content)
        root = yaml.compose(content, yaml.SafeLoader)
        if _expanded_size(root, {}) > len(content) + MOST_EXPANDED:
            raise ValueError(f"its aliases expand to more than {MOST_EXPANDED:,} characters")
        return _plain(root)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        has_tab = "'\\t'" in str(error.problem)
        hint = "indent with spaces" if has_tab else "check the indents, and quote text with { or :"
        raise InputError(f"{path}: {line}{error.problem}; {hint}") from None
    except (yaml.reader.ReaderError, UnicodeDecodeError):
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield number, _object_on(line, f"{path}, line {number}")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _object_on(line: str, place: str) -> dict[str, Any]:
    try:
        row = _parse_json(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not one JSON object on a line ({error})") from None
    if not isinstance(row, dict):
        raise InputError(f"{place}: not one JSON object on a line")
    return row


def _parse_json(text: str | bytes) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is repeated")
        mapping[key] = value
    return mapping


def _expanded_size(node: yaml.Node | None, known: dict[int, int]) -> int:
    """About as many characters as `node` has with its aliases written out. Each is measured only once."""
    if node is None or isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1 if node else 0
    if id(node) not in known:
        children = node.value if isinstance(node, yaml.SequenceNode) else [each for pair in node.value for each in pair]
        known[id(node)] = 1 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]


def _plain(node: yaml.Node | None, *, as_json: bool = False) -> Any:
    """YAML would read the options `no`, `010` and `1.10` as False, 8 and 1.1. Only a structured state is typed."""
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, as_json=as_json) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise ValueError(f"line {node.start_mark.line + 1}: a key must be plain text")
        own = _without_repeats((key.value, _value(key.value, value, as_json)) for key, value in node.value)
        merged = own.pop("<<") if isinstance(own.get("<<"), dict) else {}
        return merged | own
    if not isinstance(node, yaml.ScalarNode):
        return None
    is_quoted = bool(node.style)
    if as_json and not is_quoted and _JSON_LITERAL.fullmatch(node.value):
        return json.loads(node.value)
    return node.value


def _value(key: str, node: yaml.Node, as_json: bool) -> Any:
    if node.tag.endswith(":null"):
        return None
    is_structured_state = key == "state" and not isinstance(node, yaml.ScalarNode)
    return _plain(node, as_json=as_json or is_structured_state)
