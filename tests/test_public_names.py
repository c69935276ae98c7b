"""What a notebook completes and shows."""

import inspect
import re

import pytest

import eojev

METHODS = {
    "Results": [name for name, member in vars(eojev.Results).items() if inspect.isfunction(member) and name[0] != "_"],
    "Head": ["load", "save", "trained_on"],
    "Policy": ["load", "save", "accepts", "check"],
    "Task": ["load"],
}
FUNCTIONS = [getattr(eojev, name) for name in eojev.__all__ if name.islower()]
FUNCTIONS += [eojev.Results.counts]
FUNCTIONS += [getattr(getattr(eojev, owner), name) for owner, names in METHODS.items() for name in names]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__qualname__)
def test_every_argument_is_named_typed_and_described(function):
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    described = re.findall(r"^    (\w+): ", inspect.getdoc(function).partition("Args:")[2], re.MULTILINE)
    assert described == [each.name for each in parameters]
    assert all(each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) for each in parameters)
    annotations = [signature.return_annotation, *(each.annotation for each in parameters)]
    assert not {"Any", "_empty"} & {getattr(each, "__name__", None) for each in annotations}
