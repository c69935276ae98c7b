import csv

import pytest
from affine import Affine

import eojev
from d3_runtime import DecisionError
from tests.support.browser import page as page
from tests.support.browser import queue_of, saved
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import NORTH_UP, ground, write_raster


def rows_of(path):
    rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    return [{name: cell for name, cell in row.items() if name != "chip_key"} for row in rows]


def test_label_by_keyboard_reload_save_and_calibrate(page, run, truth, tmp_path):
    command("review", run, "--random", 500, "-o", tmp_path / "audit.html")
    page.goto((tmp_path / "audit.html").as_uri())
    assert "%" not in page.inner_text("main")
    assert page.locator("img").count() == 1  # so the page is as quick with 500 chips as with one
    page.keyboard.press("ArrowRight")  # An audit cannot skip.
    page.keyboard.press("?")
    assert "you said can't tell" in page.inner_text("#last")
    page.keyboard.press("Backspace")
    queue = queue_of(tmp_path / "audit.html")
    assert page.inner_text("#chip") == queue[0]["id"]
    keys = "".join(str(COLOUR["criteria"].index(truth[chip["id"]]) + 1) for chip in queue)
    page.keyboard.type(keys[:30])
    page.reload()
    assert (page.inner_text("#count"), page.inner_text("#chip")) == ("30 of 500 labelled", queue[30]["id"])
    page.keyboard.type(keys[30:])
    assert "%" in page.inner_text("#options")
    labels = saved(page, tmp_path / "labels.csv")
    assert rows_of(labels) == [{"id": chip["id"], "colour": truth[chip["id"]], "draw": "random"} for chip in queue]
    assert eojev.calibrate(run, labels, max_error=0.15).rules["colour"].certified
    elsewhere = write_raster(tmp_path / "b.tif", ground(240, 240), transform=NORTH_UP @ Affine.translation(9000, 0))
    other = eojev.run(elsewhere, TASK, model=ChannelModel(), out=tmp_path / "other", tile=8)
    with pytest.raises(DecisionError, match="another scene or grid"):
        eojev.apply(other, labels=labels)
    with pytest.raises(DecisionError, match="not the same ground"):
        eojev.evaluate(run, labels, other=other)


def test_earlier_labels_are_kept_and_join_an_audit_that_reaches_them(page, run, tmp_path):
    eojev.review(run, tmp_path / "a.html", random=6)
    ids = [chip["id"] for chip in queue_of(tmp_path / "a.html")]
    earlier = {id: {"colour": "blue", "draw": "uncertain"} for id in (ids[1], ids[4])}
    assert eojev.review(run, tmp_path / "b.html", random=4, labels=earlier) == 4
    page.goto((tmp_path / "b.html").as_uri())
    page.keyboard.type("11")
    assert {row["id"]: (row["colour"], row["draw"]) for row in rows_of(saved(page, tmp_path / "l.csv"))} == {
        ids[0]: ("red", "random"),
        ids[1]: ("blue", "random"),
        ids[2]: ("red", "random"),
        ids[4]: ("blue", "uncertain"),
    }


def test_markup_stays_text_and_every_type_can_be_labelled(page, tmp_path):
    nasty = "</script><img src=x onerror=alert(1)>{{7*7}}"
    questions = {
        nasty: {"type": "choice", "instructions": nasty, "criteria": [nasty, '=SUM("a",1)']},
        "wet": {"type": "noul"},
        "mass": {"type": "number", "unit": "t", "edges": [0, 1, 5]},
        "many": {"type": "choice", "criteria": [f"kind {n}" for n in range(50)]},
    }
    dates = {
        name: write_raster(tmp_path / f"{name}.tif", ground(8, 8, seed)) for seed, name in enumerate(["pre", "post"])
    }
    results = eojev.run(
        dates, {"state": nasty, "questions": questions}, model=ChannelModel(), out=tmp_path / "run", tile=8
    )
    eojev.review(results, tmp_path / "a.html", uncertain=5)
    page.goto((tmp_path / "a.html").as_uri())
    assert page.locator("figcaption").all_inner_texts() == ["pre", "post"]
    assert page.inner_text("#question") == page.locator("#options .name").first.inner_text() == nasty
    page.keyboard.type("2y")
    assert "uncalibrated" in page.inner_text("#model")
    page.keyboard.type("1,250\n")
    assert page.inner_text("#count") == "2 of 4 labelled"
    page.fill("#entry", "2,5")
    page.keyboard.type("\nkind 42\n")
    labels = saved(page, tmp_path / "l.csv")
    assert rows_of(labels)[0][nasty].startswith("'=")
    assert eojev.apply(results, labels=labels).table["label"].to_pylist() == ['=SUM("a",1)', "true", "2.5", "kind 42"]
    eojev.evaluate(tmp_path / "run").report(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert nasty in page.locator("h2").first.inner_text()


def test_the_uncertain_queue_starts_with_the_least_sure_unlabelled_chip(run, tmp_path):
    ids = eojev.open_run(run).to_pandas().sort_values("probability", kind="stable")["id"].tolist()
    eojev.review(run, tmp_path / "a.html", uncertain=5, labels={ids[0]: "red"})
    assert [chip["id"] for chip in queue_of(tmp_path / "a.html")] == ids[1:6]


def test_the_diverse_queue_finds_a_rare_kind(tmp_path):
    pixels = ground(80, 80)
    pixels[:, 40:48:2, 16:24] = 255
    results = eojev.run(
        write_raster(tmp_path / "a.tif", pixels),
        "landcover",
        model=ChannelModel(),
        out=tmp_path / "run",
        tile=8,
        fast=True,
    )
    eojev.review(results, tmp_path / "a.html", diverse=3)
    assert "r5_c2" in [chip["id"] for chip in queue_of(tmp_path / "a.html")]
    with pytest.raises(DecisionError, match="start with --diverse"):
        eojev.review(results, tmp_path / "a.html", uncertain=3)


def test_moved_imagery_can_be_named_and_other_imagery_is_refused(run, world, tmp_path):
    (moved := tmp_path / "scene.tif").write_bytes((world[0] / "scene.tif").read_bytes())
    assert eojev.review(run, tmp_path / "a.html", random=3, source=moved) == 3
    with pytest.raises(DecisionError, match="not that of the run"):
        eojev.review(run, tmp_path / "a.html", random=3, source=write_raster(moved, ground(240, 240)))
