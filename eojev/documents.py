"""YAML and JSON as people type them: words stay words, and a repeated key is an error, not a silent loss."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from eojev.errors import InputError

_JSON_LITERAL = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d+)?")


def read_document(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".json":
            return parse_json(path.read_bytes())
        return _plain(yaml.compose(path.read_bytes(), yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = (
            "indent with spaces" if "'\\t'" in str(error.problem) else "check the indents, and quote text with { or :"
        )
        raise InputError(f"{path}: {line}{error.problem}; {hint}") from None
    except (yaml.reader.ReaderError, UnicodeDecodeError):
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def parse_json(text: str | bytes) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is repeated")
        mapping[key] = value
    return mapping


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
    return json.loads(node.value) if as_json and not node.style and _JSON_LITERAL.fullmatch(node.value) else node.value


def _value(key: str, node: yaml.Node, as_json: bool) -> Any:
    if node.tag.endswith(":null"):
        return None
    return _plain(node, as_json=as_json or (key == "state" and not isinstance(node, yaml.ScalarNode)))
