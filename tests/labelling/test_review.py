import csv

import pytest
from affine import Affine
from playwright.sync_api import expect

import eojev
from d3_runtime import DecisionError
from tests.support.browser import browser as browser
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
    assert page.locator("img").count() == 2  # so the page is as quick with 500 chips as with one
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
    assert "%" not in page.inner_text("main")
    assert all(ask["answer"] is None for chip in queue for ask in chip["asks"])  # not even in the file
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
    assert page.locator("figcaption").all_inner_texts() == ["pre", "post", "around it: pre"]
    page.keyboard.press("Shift+B")
    assert page.locator("figcaption").last.inner_text() == "around it: post"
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


@pytest.fixture
def numbers_page(page, tmp_path):
    task = {"questions": {"mass": {"type": "number", "unit": "t", "edges": [0, 10, 50]}}}
    results = eojev.run(write_raster(tmp_path / "a.tif", ground(16, 16)), task, model=ChannelModel(), tile=8)
    eojev.review(results, tmp_path / "a.html", random=4)
    page.goto((tmp_path / "a.html").as_uri())
    return page


def test_backspace_in_a_number_box_erases_no_label(numbers_page, tmp_path):
    numbers_page.keyboard.type("12\n3")
    for _ in range(3):
        numbers_page.keyboard.press("Backspace")
    assert [row["mass"] for row in rows_of(saved(numbers_page, tmp_path / "l.csv"))] == ["12"]


def test_a_number_typed_without_enter_is_kept(numbers_page, tmp_path):
    numbers_page.keyboard.type("1")
    numbers_page.click("#next")
    numbers_page.keyboard.type("2")
    numbers_page.reload()
    numbers_page.keyboard.type("3x")
    numbers_page.click("#back")
    assert numbers_page.input_value("#entry") == "3x"  # It stays until it is mended.
    numbers_page.keyboard.press("Backspace")
    assert [row["mass"] for row in rows_of(saved(numbers_page, tmp_path / "l.csv"))] == ["1", "2", "3"]


def test_a_minus_sign_reaches_the_box_from_anywhere(numbers_page):
    numbers_page.click("#question")
    numbers_page.keyboard.type("-5")
    assert numbers_page.input_value("#entry") == "-5"


def test_pages_of_one_run_keep_their_work_apart(page, tmp_path):
    run = eojev.run(write_raster(tmp_path / "a.tif", ground(16, 16)), TASK, model=ChannelModel(), tile=8)
    eojev.review(run, tmp_path / "audit.html", random=3)
    eojev.review(run, tmp_path / "teach.html", uncertain=4)
    page.goto((tmp_path / "audit.html").as_uri())
    page.keyboard.type("111")
    page.goto((tmp_path / "teach.html").as_uri())
    assert page.inner_text("#count") == "0 of 4 labelled"
    page.keyboard.press("Backspace")
    eojev.review(run, tmp_path / "audit.html", random=4)
    page.goto((tmp_path / "audit.html").as_uri())
    assert page.inner_text("#count") == "3 of 4 labelled"


def test_undo_after_a_reload_takes_back_the_latest_change(page, run, tmp_path):
    eojev.review(run, tmp_path / "a.html", uncertain=5)
    page.goto((tmp_path / "a.html").as_uri())
    page.keyboard.type("111")
    for key in ("ArrowLeft", "ArrowLeft", "2"):
        page.keyboard.press(key)
    page.reload()
    page.keyboard.press("Backspace")
    assert page.inner_text("#chip") == queue_of(tmp_path / "a.html")[1]["id"]
    assert [row["colour"] for row in rows_of(saved(page, tmp_path / "l.csv"))] == ["red"] * 3


def test_no_chip_is_labelled_unseen_and_saving_says_so(page, run, tmp_path):
    eojev.review(run, tmp_path / "a.html", uncertain=2)
    page.goto((tmp_path / "a.html").as_uri())
    page.dblclick("#options button[value=green]")
    assert (page.inner_text("#count"), page.inner_text("#saved")) == ("1 of 2 labelled", "Not saved to a file yet")
    page.keyboard.type("31?")
    assert [row["colour"] for row in rows_of(saved(page, tmp_path / "l.csv"))] == ["green", "blue"]
    assert "Saved as a-labels.csv" in page.inner_text("#saved")


def test_a_long_list_keeps_its_place_beside_the_chip(page, tmp_path):
    task = {"questions": {"kind": {"type": "choice", "criteria": [f"kind {n}" for n in range(120)]}}}
    results = eojev.run(write_raster(tmp_path / "a.tif", ground(16, 16)), task, model=ChannelModel(), tile=8)
    eojev.review(results, tmp_path / "a.html", random=4)
    page.goto((tmp_path / "a.html").as_uri())
    page.click("#options button[value='kind 119']")
    for selector in ("#options button[value='kind 119']", "#question", "#pictures img", "#unclear"):
        expect(page.locator(selector).first).to_be_in_viewport(ratio=0.9)


def test_a_chip_shows_its_place_scale_surroundings_and_gaps(page, tmp_path):
    results = eojev.run(write_raster(tmp_path / "a.tif", ground(8, 6)), TASK, model=ChannelModel(), tile=8)
    eojev.review(results, tmp_path / "a.html", random=1)
    page.goto((tmp_path / "a.html").as_uri())
    assert page.inner_text("#place") == "45.15312° N, 15.00038° E"
    assert page.locator(".scale").all_inner_texts() == ["20 m", "100 m"]
    assert page.get_attribute(".around .line", "d") == "M66.7,66.7 66.7,33.3 33.3,33.3 33.3,66.7 66.7,66.7Z"
    assert page.inner_text("#gaps").startswith("25% has no data")


def test_labels_that_the_first_release_left_in_the_browser_can_be_saved(page, run, tmp_path):
    eojev.review(run, tmp_path / "a.html", random=2)
    page.goto((tmp_path / "a.html").as_uri())
    key = "JSON.stringify(['eojev', JSON.parse(document.querySelector('#data').textContent).runKey, 'r1_c1', 'colour'])"
    page.evaluate(f"localStorage.setItem({key}, 'blue')")
    page.reload()
    with page.expect_download() as download:
        page.click("#rescue")
    assert rows_of(download.value.path()) == [{"id": "r1_c1", "colour": "blue", "draw": ""}]
