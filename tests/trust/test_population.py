"""A guarantee is stated only for the chips that the audit was a random sample of."""

import csv
import json
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio

import eojev
from d3_runtime import DecisionError, RequestError
from eojev.overlays import reasons, statements
from tests.support.commands import command
from tests.support.landscape import (
    frame,
    in_an_empty_folder,  # noqa: F401 (a fixture)
    label_file,
    layout,
    paint,
    run,
    sample_of,
    scene_run,
    sound_policy,
    truth_of,
)
from tests.support.models import ChannelModel
from tests.support.scenes import pixel_box, write_labels, write_raster, write_vector

GRID = layout("RGB", 9, 9)
TRUTH = truth_of(GRID)
GUARANTEE = "at most 10% wrong, with 90% confidence"


def labelled_copy(results, form, truth=TRUTH):
    """An export of the run, with labels added as a user would add them."""
    added = {"colour_label": lambda rows: rows["id"].map(truth), "draw": "random"}
    if form.endswith("frame"):
        return results.to_pandas(wide=form == "wide frame").assign(**added)
    (exported,), path = results.export(f"export{form}"), Path(f"labelled{form}")
    if form == ".csv":
        pd.read_csv(exported).assign(**added).to_csv(path, index=False)
    elif form == ".jsonl":
        lines = [json.loads(line) for line in exported.read_text().splitlines()]
        path.write_text("\n".join(json.dumps(each | {"label": truth[each["id"]], "draw": "random"}) for each in lines))
    else:
        geopandas.read_file(exported).assign(**added).to_file(path)
    return path


def folder_run(name, seed):
    for number, tile in enumerate(np.split(paint(GRID[:1], seed), 9, axis=2)):
        write_raster(Path(f"{name}-chips/{number}.png"), tile, crs=None)
    return run(f"{name}-chips", name, tile=None)


def test_every_output_states_the_guarantee_for_the_audited_chips_and_for_no_others():
    policy = sound_policy()
    assert "This holds for audited, 81 chips" in str(policy)
    again = run(shutil.copy("audited.tif", "copy.tif"), "again", policy=policy)
    other = scene_run("other", GRID, seed=1, policy=policy)
    for results, promise in [(again, GUARANTEE), (other, statements.CARRIED_OVER)]:
        rows = frame(results)
        assert set(rows["guarantee"][rows["accepted"]]) == {promise}
        assert rasterio.open(results.path / "colour.accepted.tif").tags()["POLICY"] == promise
        assert promise in set(geopandas.read_file(results.path / "results.gpkg")["colour_guarantee"])
        assert promise in command("apply", results.path).stdout
        assert promise in " ".join(results.plot().axes[1].get_title().split())


@pytest.mark.parametrize("form", [".csv", ".jsonl", ".gpkg", ".geojson", "wide frame", "long frame"])
def test_labels_of_another_date_are_refused_by_every_route(form):
    labels = labelled_copy(scene_run("may", GRID), form)
    assert eojev.calibrate("may", labels).rules["colour"].certified
    august = scene_run("august", GRID, seed=1)
    for use in (eojev.calibrate, eojev.evaluate, eojev.teach, lambda run, labels: eojev.apply(run, labels=labels)):
        with pytest.raises(DecisionError, match="other imagery, such as another date"):
            use(august, labels)


def test_labels_of_another_folder_are_refused():
    labels = labelled_copy(folder_run("first", 0), ".csv", {f"{number}.png": "red" for number in range(9)})
    assert eojev.evaluate(run("first-chips", "swapped", tile=None, bands="2,1,3"), labels)["colour"]["labels"] == 9
    with pytest.raises(DecisionError, match="another date or folder"):
        eojev.evaluate(folder_run("second", 1), labels)
    with pytest.raises(DecisionError, match="other dates or folders"):
        eojev.evaluate("first", labels, other="second")


def test_labels_hold_for_the_same_imagery_in_another_file_or_rendering_or_with_another_view():
    labels = labelled_copy(scene_run("may", GRID), ".csv")
    saved_again = write_raster(Path("packed.tif"), paint(GRID), compress="deflate")
    radar = write_raster(Path("radar.tif"), paint(GRID, 1)[:2] / np.float32(-10), names=["VV", "VH"])
    two_views = {"optical": "may.tif", "radar": radar}
    for results in (run(saved_again, "a"), run("may.tif", "b", range="0,220"), run(two_views, "c")):
        assert eojev.evaluate(results, labels)["colour"]["labels"] == 81


def test_a_key_that_was_changed_is_named():
    labels = write_labels(Path("a.csv"), [("r0_c0", "red", "1.2E+31")], ("id", "colour", "chip_key"))
    with pytest.raises(DecisionError, match="chip_key or digest was changed"):
        eojev.evaluate(scene_run("may", GRID), labels)


def test_an_audit_of_one_area_teaches_but_does_not_certify_the_whole_scene():
    grid = np.hstack([layout("RGB", 12, 4), layout("AAAG", 12, 12)])
    aoi = write_vector(Path("west.gpkg"), [pixel_box(1, 1, 31, 95)])
    west = scene_run("west", grid, aoi=aoi)
    labels, whole = labelled_copy(west, ".csv", truth_of(grid)), run("west.tif", "whole")
    assert eojev.teach(whole, labels).description.lessons["colour"].labels == 48
    for judge in (eojev.calibrate, eojev.estimate):
        with pytest.raises(DecisionError, match="48 were drawn from another area"):
            judge(eojev.apply(whole, labels=labels), assume_random=True)
        with pytest.raises(DecisionError, match="differ from the others by more than chance"):
            judge(whole, label_file({id: truth_of(grid)[id] for id in frame(west).index}))


@pytest.mark.parametrize("route", ["file", "stored", "assumed", "vectors"])
def test_an_audit_with_blanks_is_refused_until_they_are_filled(route):
    grid = layout("RGBA", 12, 12)
    results, truth = scene_run("run", grid), truth_of(grid)
    drawn = sample_of(truth, 100)
    easy = {id: "" if label != frame(results)["answer"][id] else label for id, label in drawn.items()}
    labels = label_file(easy, draw="" if route == "assumed" else "random")
    if route == "vectors":
        labels = labelled_copy(results, ".gpkg", easy)
    if route == "stored":
        results, labels = eojev.apply(results, labels=labels), None
    for judge in (eojev.calibrate, eojev.estimate):
        with pytest.raises(DecisionError, match="drawn chips were left blank"):
            judge(results, labels, assume_random=route == "assumed")
    eojev.apply(results, labels=label_file(drawn))
    assert eojev.calibrate("run").rules["colour"].labels == 100


def test_blanks_that_were_sorted_to_the_end_are_still_blanks():
    listed = {id: label if at < 60 else "" for at, (id, label) in enumerate(sample_of(TRUTH, 70).items())}
    with pytest.raises(DecisionError, match="10 drawn chips were left blank"):
        eojev.calibrate(scene_run("run", GRID), label_file(listed))


def test_half_of_a_scene_is_no_sample_of_it_even_where_it_looks_the_same():
    grid = layout("RGB", 20, 20)
    west = sample_of(truth_of(grid[:, :10]), 100)
    with pytest.raises(DecisionError, match="more than chance"):
        eojev.calibrate(scene_run("run", grid), label_file(west))


def test_an_audit_whose_mistakes_taught_the_head_cannot_certify_it():
    grid = layout("RGB", 30, 30)
    results, truth = scene_run("run", grid), truth_of(grid)
    truth |= {id: "blue" if label == "red" else "red" for id, label in sample_of(truth, 170, seed=1).items()}
    taught, audit = sample_of(truth, 300, seed=2), sample_of(truth, 300, seed=3)

    def answers_of_a_head(labels):
        return frame(eojev.apply(results, head=eojev.teach(results, labels, features=["colour"])))["answer"]

    answers_of_a_head(dict(list(audit.items())[:100]))
    assert eojev.calibrate("run", label_file(audit)).rules["colour"].labels == 200
    answers = answers_of_a_head(taught)
    answers_of_a_head(taught | {id: label for id, label in audit.items() if label != answers[id]})
    with pytest.raises(DecisionError, match="have since taught the head"):
        eojev.calibrate("run", label_file(audit))


def test_rows_with_the_audited_pictures_and_other_words_are_other_chips():
    def rows_run(name, state):
        lines = []
        for number, letter in enumerate(GRID.flat[:30]):
            image = write_raster(Path(f"{number}.png"), paint([[letter]], number), crs=None)
            label = truth_of(np.array([[letter]]))["r0_c0"]
            lines.append(json.dumps({"images": [str(image)], "state": state, "answer": {"colour": label}}))
        Path(f"{name}.jsonl").write_text("\n".join(lines))
        return run(f"{name}.jsonl", name, tile=None)

    policy = eojev.calibrate(rows_run("day", "By day."))
    assert eojev.apply("day", policy=policy).promise("colour") == GUARANTEE
    assert eojev.apply(rows_run("night", "At night."), policy=policy).promise("colour") == statements.CARRIED_OVER


def test_labels_of_a_pair_of_dates_are_for_that_pair_in_that_order():
    may, august = (write_raster(Path(f"{seed}.tif"), paint(GRID, seed)) for seed in (0, 1))
    labels = labelled_copy(run({"pre": may, "post": august}, "pair"), ".csv")
    for number, source in enumerate([{"pre": august, "post": may}, may, august]):
        with pytest.raises(DecisionError, match="other imagery"):
            eojev.evaluate(run(source, f"other-{number}"), labels)


class FailingOnAlgae(ChannelModel):
    def logits(self, requests):
        if any(request.pictures[0].pixels[..., 1].mean() > 210 for request in requests):
            raise RequestError("too long")
        return super().logits(requests)


@pytest.mark.parametrize("mended", ["before calibrating", "after"])
def test_chips_that_failed_during_the_audit_are_not_covered(mended):
    grid = layout("RGBA", 12, 12)
    rows = frame(scene_run("run", grid, model=FailingOnAlgae()))
    failed = rows.index[rows["status"] == "error"]
    assert set(rows["review_reason"].isna()) == {True}
    labels = label_file(sample_of({id: label for id, label in truth_of(grid).items() if id not in failed}, 80))
    if mended == "before calibrating":
        run("run.tif", "run")
        assert eojev.estimate("run", labels)["colour"]["chips"] == 144 - len(failed)
    results = run("run.tif", "run", policy=eojev.calibrate("run", labels))
    rows = frame(results)
    assert rows["accepted"].sum() > 90
    assert not rows["accepted"][failed].any()
    assert set(rows["review_reason"][failed]) <= {reasons.FAILED_DURING_THE_AUDIT, reasons.UNFAMILIAR}
    assert results.promise("colour") == GUARANTEE


def test_a_class_that_is_mostly_wrong_is_named_and_not_accepted():
    grid = layout("RB" * 8 + "A", 15, 15)
    scene_run("run", grid)
    said = command("calibrate", "run", "--labels", label_file(truth_of(grid))).stdout
    assert "never accepted: green." in " ".join(said.split())
    (path,) = eojev.apply("run", policy="policy.json").export("table.csv")
    rows = list(csv.DictReader(path.open(encoding="utf-8-sig")))
    assert {row["colour"] for row in rows if row["colour_accepted"] == "true"} == {"red", "blue"}
    assert reasons.WEAK_CLASS in {row["colour_review_reason"] for row in rows if row["colour"] == "green"}
