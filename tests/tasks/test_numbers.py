import numpy as np
import pytest

import eojev
from d3_runtime import DecisionError
from eojev.tasks.quantity import Quantity

NUMBER = {"type": "number", "instructions": "How much?", "unit": "Mg/ha"}


def test_densities_as_people_write_them():
    units = ["t/hectare", "Mg per Ha", "Mg ha⁻¹", "kg/m^2", "kg m-2", "%", "ships"]
    expected = [("t", 1e4), ("Mg", 1e4), ("Mg", 1e4), ("kg", 1), ("kg", 1), None, None]
    assert [Quantity(unit, (0, 1, 2)).per_area() for unit in units] == expected


def test_ranges_give_an_expected_value_a_median_and_an_interval():
    summary = Quantity("m", (0, 10, 30)).summarise(np.array([[0.5, 0.5], [0, 1]]))
    assert {key: list(value.round(6)) for key, value in summary.items()} == {
        "value": [12.5, 20],
        "low": [1, 11],
        "median": [10, 20],
        "high": [28, 29],
    }
    counts = Quantity("", (1, 2, 3), is_count=True)
    assert counts.options() == ["1", "2", "3 or more"]
    assert counts.summarise(np.array([[0.2, 0.7, 0.1]]))["median"] == 2
    assert list(counts.option_of(np.array([0, 2, 9]))) == [0, 1, 2]


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ({"a": NUMBER | {"edges": [0, 50, 10]}}, "10 comes after 50"),
        ({"a": NUMBER | {"edges": [0, "lots", 10]}}, "finite numbers"),
        ({"a": NUMBER}, "either edges"),
        ({"a": NUMBER | {"counts": [0, 2.5]}}, "whole number"),
        ({"a": NUMBER | {"edge": [0, 1, 2]}}, "did you mean 'edges'"),
        ({"a": {"type": "noul", "after": ["b"]}, "b": {"type": "noul", "after": "a"}}, "cycle"),
        ({"wet": {"type": "noul"}, "b": {"type": "noul", "after": ["wt"]}}, "did you mean 'wet'"),
    ],
)
def test_bad_numbers_and_chains_are_refused(questions, message):
    with pytest.raises(DecisionError, match=message):
        eojev.Task.load({"questions": questions})


@pytest.mark.parametrize(
    ("text", "value"), [("12,5", 12.5), (" 7 Mg/ha", 7), ("1e2", 100), ("1,250", None), ("-9999", None), ("nan", None)]
)
def test_numbers_as_people_type_them(text, value):
    assert Quantity("Mg/ha", (0, 1, 2)).parse(text) == value
