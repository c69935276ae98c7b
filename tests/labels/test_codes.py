"""A score's codes, where they are also the numbers of other levels."""

import numpy as np
import pytest

import eojev
from d3_runtime import DecisionError
from tests.support.models import ChannelModel
from tests.support.scenes import ground, pixel_box, write_labels, write_raster, write_vector

IDS = ["r0_c0", "r0_c1", "r0_c2"]
LEVELS = ["0", "1", "2"]


@pytest.fixture
def run(tmp_path):
    burn = {"type": "score", "criteria": ["low", "moderate", "high"], "codes": {1: "low", 2: "moderate", 3: 2}}
    scene = write_raster(tmp_path / "scene.tif", ground(8, 24))
    return eojev.run(scene, {"questions": {"burn": burn}}, model=ChannelModel(), out=tmp_path / "run", tile=8)


def levels(run, labels):
    return eojev.apply(eojev.apply(run, remove=["labels"]), labels=labels).table["label"].to_pylist()


def test_rasters_vectors_and_typed_files_hold_codes(run, tmp_path):
    raster = write_raster(tmp_path / "a.tif", np.tile(np.repeat([1, 2, 3], 8), (8, 1)).astype("uint8"))
    boxes = [pixel_box(col, 0, col + 8, 8) for col in (0, 8, 16)]
    vector = write_vector(tmp_path / "a.gpkg", boxes, burn=[1.0, 2.0, 3.0])
    typed = write_labels(tmp_path / "a.csv", zip(IDS, [1, 2, 3], strict=True), ("id", "burn"))
    assert levels(run, raster) == levels(run, vector) == levels(run, typed) == LEVELS
    assert levels(run, {"r0_c0": 1, "r0_c1": 2}) == ["0", "1", None]


def test_a_value_that_is_no_code_is_not_taken_for_a_level(run, tmp_path):
    with pytest.raises(DecisionError, match=r"0 is not among the question's codes \(1, 2, 3\)"):
        levels(run, write_raster(tmp_path / "a.tif", np.zeros((8, 24), "uint8")))


def test_a_stray_zero_does_not_turn_codes_into_levels(run):
    with pytest.raises(DecisionError, match="could be the question's codes"):
        levels(run, dict(zip(IDS, [0, 1, 2], strict=True)))


def test_exports_and_the_review_page_hold_levels(run, tmp_path):
    labelled = eojev.apply(run, labels={"r0_c1": "moderate", "r0_c2": "high"})
    exports = [labelled.export(tmp_path / f"out.{suffix}")[0] for suffix in ("csv", "gpkg", "jsonl")]
    rows = zip(IDS, ["", 1, 2], ["random"] * 3, run.keys_of(run.table).texts().to_pylist(), strict=True)
    page = write_labels(tmp_path / "page.csv", rows, ("id", "burn", "draw", "chip_key"))
    for file in (*exports, page):
        assert levels(run, file) == [None, "1", "2"]
    with pytest.raises(DecisionError, match="could be the question's codes"):
        levels(run, write_labels(tmp_path / "b.csv", [("r0_c1", 1, "random")], ("id", "burn", "draw")))
