import html
import re
from pathlib import Path

import pytest

import eojev
from tests.support.landscape import (
    in_an_empty_folder,  # noqa: F401 (a fixture)
    label_file,
    layout,
    sample_of,
    scene_run,
    sound_policy,
    truth_of,
)
from tests.support.models import COLOUR, TASK


def text_of(results, labels):
    eojev.evaluate(results, labels).report("report.html")
    page = re.sub(r"<style>.*</style>|<[^>]*>", " ", Path("report.html").read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(page).split())


def test_the_report_opens_with_the_verdict_and_has_a_row_for_each_class():
    grid = layout("RB" * 7 + "A", 15, 15)
    results, labels = scene_run("valley", grid), label_file(sample_of(truth_of(grid), 200))
    results = eojev.apply(results, policy=eojev.calibrate(results, labels))
    verdict, rest = text_of(results, labels).split("Each class")
    accepted = results.to_pandas()["accepted"].mean()
    assert f"{accepted:.0%} of the answers are accepted and can be used. With 90% confidence, at most 10%" in verdict
    assert "225 chips of 80 m, covering 144 ha" in verdict
    assert "Imagery valley. The guarantee is for this imagery alone" in verdict
    assert "Weak classes green (mostly wrong, so never accepted)" in verdict
    assert "not drawn at random" not in verdict
    blue = eojev.estimate(results, labels)["colour"]["classes"]["blue"]["area_m2"]
    area = " ".join(f"{blue[key] / 1e4:.1f}" for key in ("estimate", "low", "high")).replace(" ", ".*")
    assert re.search(rf"True area, estimated \(ha\).* green \(weak\) 15 0% - 0% of \d+ - .* blue 105 .*{area}", rest)


@pytest.mark.parametrize("case", ["no policy", "carried over", "threshold", "too few labels"])
def test_any_other_map_is_called_not_certified(case):
    grid = layout("RGB", 5, 5)
    results, labels = scene_run("next", grid, seed=1), label_file(sample_of(truth_of(grid), 9), path="next.csv")
    make_policy, words = {
        "no policy": (lambda: None, "To certify it"),
        "carried over": (sound_policy, "carried over from an audit of audited"),
        "threshold": (lambda: eojev.calibrate(results, threshold=0.5), "no bound on their error"),
        "too few labels": (lambda: eojev.calibrate(results, labels), "more random labels"),
    }[case]
    text = text_of(eojev.apply(results, policy=make_policy()), labels)
    assert "This map is not certified." in text
    assert words in text
    assert "at most 10%" not in text


def test_labels_that_are_not_random_are_flagged_and_names_stay_text():
    names = ["<b>red</b>", "green", "blue"]
    grid = layout("GB", 5, 5)
    results = scene_run("run", grid, task=TASK | {"questions": {"colour": COLOUR | {"criteria": names}}})
    text = text_of(results, label_file(sample_of(truth_of(grid), 9) | {"r0_c0": names[0]}, draw="uncertain"))
    assert "were not drawn at random" in text
    assert "True area" not in text
    assert names[0] in text
