"""What a policy and a head are bound to, and which chips they hold back."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from affine import Affine

import eojev
from d3_runtime import DecisionError
from eojev.overlays import reasons
from eojev.tasks.quantity import CONFORMAL, CROSS_VALIDATED, UNAUDITED, UNCHECKED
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
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import NORTH_UP, patchwork, pixel_box, write_raster, write_vector

GRID = layout("RGB", 9, 9)
MASS = {"type": "number", "instructions": "How much?", "unit": "t", "edges": [0, 50, 100, 300]}


@pytest.fixture(params=["policy", "head"])
def overlay(request):
    if request.param == "policy":
        return {"policy": sound_policy()}
    return {"head": eojev.teach(scene_run("taught", GRID), truth_of(GRID), features=["colour"])}


def test_the_ground_size_of_every_scene_is_checked(overlay):
    fine = write_raster(Path("fine.tif"), paint(GRID, 1))
    coarse = write_raster(Path("coarse.tif"), paint(GRID, 2), transform=NORTH_UP @ Affine.scale(3))
    with pytest.raises(DecisionError, match="ground size: was 80 m, now 240 m"):
        run([fine, coarse], "both", **overlay)


def test_the_ground_size_of_every_footprint_is_checked(overlay):
    scene = write_raster(Path("scene.tif"), paint(layout("G", 9, 9)))
    shapes = write_vector(Path("estates.gpkg"), [pixel_box(10, 10, 14, 14), pixel_box(24, 24, 56, 56)])
    small, large = run(scene, "estates", features=shapes, **overlay).table.to_pylist()
    assert (small["answer"], small["chip_metres"], large["chip_metres"]) == ("green", 80, 480)
    if "policy" in overlay:
        assert (small["accepted"], large["accepted"], large["review_reason"]) == (True, False, reasons.GROUND_SIZE)
    else:
        assert large["answer"] is None
        assert (
            "No answer for 1: the head was taught on chips of another ground size" in command("apply", "estates").stdout
        )


def test_unfamiliar_chips_and_slivers_are_held_back_and_every_chip_says_why():
    policy, grid = sound_policy(), layout("RGBW", 21, 21, seed=1)
    pixels = paint(grid, 1)[:, :161, :161]
    pixels[:, :8, :8] = 0
    results = run(write_raster(Path("next.tif"), pixels, nodata=0), "next", policy=policy)
    rows = frame(results)
    letters = np.array([grid[row // 8, col // 8] for row, col in zip(rows["row"], rows["col"], strict=True)])
    is_whole = rows["valid_fraction"] == 1
    assert set(rows["review_reason"][is_whole & (letters == "W")]) == {reasons.UNFAMILIAR}
    assert set(rows["review_reason"][~is_whole]) == {reasons.TOO_LITTLE_GROUND, reasons.NO_ANSWER}
    assert rows["accepted"][is_whole & (letters != "W")].mean() > 0.85  # The least sure are under the threshold.
    assert (rows["review_reason"][is_whole & (letters != "W")] == reasons.UNFAMILIAR).mean() < 0.03
    assert (rows["review_reason"].isna() == rows["accepted"].eq(True)).all()


def test_without_the_check_a_policy_accepts_any_imagery_and_says_so():
    policy = eojev.calibrate(scene_run("run", GRID), label_file(truth_of(GRID)), hold_back=False)
    assert "does not hold back" in str(policy)
    striped = paint(layout("G", 3, 3))
    striped[0, ::2] = 1
    assert frame(run(write_raster(Path("striped.tif"), striped), "striped", policy=policy))["accepted"].mean() > 0.8
    assert not frame(eojev.apply("striped", policy=sound_policy()))["accepted"].any()


def test_a_policy_keeps_to_the_filters_of_its_audit():
    def with_clouds(name, seed):
        bands = np.concatenate([paint(GRID, seed).astype("uint16") * 10, np.full((1, 72, 72), 4, "uint16")])
        bands[:, :4] = 0
        return write_raster(Path(name), bands, names=["B04", "B03", "B02", "SCL"], nodata=0)

    rendering = {"sensor": "sentinel2-l2a", "offset": 0}
    audited = run(with_clouds("first.tif", 0), "first", max_cloud=0.2, min_valid=0.9, **rendering)
    policy = eojev.calibrate(audited, label_file(truth_of(GRID)), hold_back=False)
    with pytest.raises(DecisionError, match=r"run with --max-cloud 0\.2"):
        run(with_clouds("next.tif", 1), "next", policy=policy, **rendering)
    rows = frame(run("next.tif", "next", policy=policy, max_cloud=0.1, **rendering))
    assert set(rows["review_reason"][rows["row"] == 0]) == {reasons.TOO_LITTLE_GROUND}
    assert rows["accepted"].any()


def test_a_run_whose_head_is_lost_certifies_nothing():
    head = eojev.teach(scene_run("taught", GRID), truth_of(GRID), features=["colour"])
    labels = label_file(truth_of(GRID))
    eojev.apply("run", policy=eojev.calibrate(scene_run("run", GRID, seed=1, head=head, fast=True), labels))
    shutil.copytree("run", "copy", ignore=shutil.ignore_patterns("*.safetensors"))
    for judge in (eojev.calibrate, eojev.evaluate, eojev.estimate):
        with pytest.raises(DecisionError, match="those of a head, whose copy"):
            judge("copy", labels)
    Path("copy/results.parquet").unlink()
    assert eojev.open_run("copy").policy is None


def test_accepts_refuses_the_answer_to_another_question_with_the_same_options():
    policy = sound_policy()
    questions = TASK["questions"] | {"darkest": TASK["questions"]["colour"] | {"instructions": "Which is darkest?"}}
    answers = ChannelModel().system_one(TASK["state"], questions, [paint([["R"]])])["answers"]
    assert policy.accepts("colour", answers["colour"])
    assert not policy.accepts("colour", answers["colour"] | {"x_accepted": False})
    assert yaml.safe_load(yaml.safe_dump(answers)) == answers
    with pytest.raises(DecisionError, match="its wording differs"):
        policy.accepts("colour", answers["darkest"])


def test_a_damaged_check_is_refused_by_name():
    text = sound_policy().model_dump_json()
    Path("policy.json").write_text(text.replace('"tensors":"', '"tensors":"AAAA'))
    with pytest.raises(DecisionError, match="is damaged"):
        eojev.Policy.load("policy.json")


def site(name, greens, seed):
    """A run whose mass follows its green, and the labels."""
    colours = np.random.default_rng(seed).uniform([40, greens[0], 40], [90, greens[1], 90], (12, 12, 3))
    mass = colours[..., 1] + np.random.default_rng(seed).normal(0, 5, (12, 12))
    results = run(write_raster(Path(f"{name}.tif"), patchwork(colours, seed=seed)), name, {"questions": {"mass": MASS}})
    return results, {f"r{row}_c{col}": {"mass": value, "draw": "random"} for (row, col), value in np.ndenumerate(mass)}


def test_intervals_are_called_checked_only_on_imagery_like_the_labelled():
    head = eojev.teach(*site("taught", (40, 200), 0), features=["colour"])

    def marks(name, **overlays):
        return frame(eojev.apply(name, **overlays))["calibration"].value_counts(normalize=True)

    alike, labels = site("alike", (40, 200), 1)
    site("greener", (185, 200), 2)  # Each of its chips is familiar, but the site is not.
    site("third", (40, 200), 3)
    assert marks("taught", head=head)[CROSS_VALIDATED] > 0.97
    assert marks("alike", head=head)[CROSS_VALIDATED] > 0.95
    assert marks("greener", head=head)[UNCHECKED] == 1
    policy = eojev.calibrate(alike.path, labels)
    assert marks("alike", policy=policy)[CONFORMAL] > 0.95
    assert marks("third", head=head, policy=policy)[f"{CONFORMAL}, {UNAUDITED}"] > 0.95


@pytest.mark.parametrize("stride", [4, 3])
def test_tiles_that_overlap_the_training_chips_do_not_judge_the_head(stride):
    grid = layout("RGB", 2, 6).repeat(3, 0).repeat(3, 1)
    taught = {id: truth_of(grid)[id] for id in [f"r{row}_c{col}" for row in (1, 4) for col in (1, 4, 7, 10)]}
    head = eojev.teach(scene_run("taught", grid), taught, features=["colour"])
    results = run("taught.tif", "dense", stride=stride, head=head)
    rows = frame(results)
    corners = frame(eojev.open_run("taught")).loc[list(taught), ["row", "col"]].to_numpy()
    overlaps = (np.abs(rows[["row", "col"]].to_numpy()[:, None] - corners) < 8).all(2).any(1)
    labels = label_file(rows["answer"].to_dict())
    found = eojev.evaluate(results, labels)["colour"]
    assert (found["labels"], found["trained_on"]) == (np.sum(~overlaps), overlaps.sum())
    judged = frame(eojev.apply(results, policy=eojev.calibrate(results, labels)))
    is_training_chip = judged["digest"].isin(head.trained_on("colour"))
    assert not judged["accepted"][overlaps & ~is_training_chip].any()
    assert judged["accepted"][~overlaps].mean() > 0.9


def test_the_training_ground_is_known_in_a_crop_of_the_same_date_and_under_footprints():
    grid = layout("RGB", 6, 12)
    taught = run(write_raster(Path("whole_20240501.tif"), paint(grid)), "taught")
    head = eojev.teach(taught, truth_of(grid[:, :6]), features=["colour"])
    crop = write_raster(
        Path("crop_20240501.tif"), paint(grid)[:, :, 1:89], transform=NORTH_UP @ Affine.translation(1, 0)
    )
    plots = write_vector(Path("plots.gpkg"), [pixel_box(left, 11, left + 2, 13) for left in (3, 11, 75)])
    later = write_raster(Path("later_20240801.tif"), paint(grid, 1))
    for name, source, options, left_out in [
        ("a", crop, {}, 36),
        ("b", crop, {"features": plots}, 2),
        ("c", later, {}, 0),
    ]:
        results = run(source, name, head=head, **options)
        assert eojev.evaluate(results, frame(results)["answer"].to_dict())["colour"].get("trained_on", 0) == left_out


def test_a_size_between_two_audited_ones_is_another_size():
    def scene(metres):
        return write_raster(Path(f"{metres}.tif"), paint(GRID, metres), transform=NORTH_UP @ Affine.scale(metres / 10))

    policy = eojev.calibrate(run([scene(1), scene(30)], "both"), threshold=0.5)
    assert frame(run(scene(30), "coarse", policy=policy))["accepted"].all()
    with pytest.raises(DecisionError, match="was 8 or 240 m, now 80 m"):
        run(scene(10), "between", policy=policy)


def test_a_tile_of_the_next_scene_in_a_mosaic_overlaps_too():
    pixels = paint(layout("RGB", 4, 12))
    west = write_raster(Path("west.tif"), pixels[:, :, :56])
    east = write_raster(Path("east.tif"), pixels[:, :, 44:92], transform=NORTH_UP @ Affine.translation(44, 0))
    results = run([west, east], "both")
    answers = frame(results)["answer"].to_dict()
    taught = sample_of({id: answer for id, answer in answers.items() if id.startswith("west") and "c6" in id}, 4)
    results = eojev.apply(results, head=eojev.teach(results, taught, features=["colour"]))
    assert eojev.evaluate(results, answers)["colour"]["trained_on"] == 4 + 2 * 4
