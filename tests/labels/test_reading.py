import json

import numpy as np
import pandas as pd
import pytest
import shapely

import eojev
from d3_runtime import DecisionError
from eojev.labels.reading import read_labels
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import write_labels, write_raster, write_vector

CLEAN = "id,colour,draw\nr0_c0,red,random\nr0_c1,blue,random\n"


def labels_in(given, run):
    results = eojev.open_run(run)
    ids = dict(zip(results.table["chip"].to_pylist(), results.table["id"].to_pylist(), strict=True))
    return {ids[row["chip"]]: row["label"] for row in read_labels(given, results).to_pylist()}


def tile(row, col, inset=0):
    return shapely.box(500_000 + 80 * col, 4_999_920 - 80 * row, 500_080 + 80 * col, 5_000_000 - 80 * row).buffer(
        -inset, join_style="mitre"
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("colour", "Colour").replace("id,", "ID ,").replace("red", " RED ").replace("random", "Random"),
        "Audit of May,,\n\n" + CLEAN.replace("\n", ",,\n,,\n"),
        'note,colour,id\n"a, b",red,r0_c0\n,blue,r0_c1\n,,r0_c2\nagain,red,r0_c0\n',
    ],
)
def test_label_files_as_spreadsheets_save_them(run, tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert labels_in(tmp_path / "labels.csv", run) == {"r0_c0": "red", "r0_c1": "blue"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("blue", "bleu").encode(), "colour of r0_c1: unknown option 'bleu'; did you mean 'blue'"),
        (CLEAN.replace("r0_c1", "r99_c1").encode(), "not in the run, such as 'r99_c1'"),
        (CLEAN.replace("r0_c1", "r0_c0").encode(), "contradict"),
        (CLEAN.replace("colour", "class").encode(), "no column of labels"),
        (CLEAN.replace("draw", "COLOUR").replace("colour", "Colour").encode(), "2 columns"),
        (CLEAN.replace("random", "lucky").encode(), "not 'lucky'"),
        (CLEAN.replace("red", "red, mostly").encode(), "line 2: it has more cells"),
        (CLEAN.replace("red", '"red').encode(), "line 3"),
        (bytes(range(256)) * 8, "not text|needs a header"),
        (b"r0_c0,red\n", "needs a header"),
        (b"id,colour\n", "no labels"),
    ],
)
def test_a_doubtful_label_file_names_the_cause(run, tmp_path, content, message):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(DecisionError, match=message):
        labels_in(tmp_path / "labels.csv", run)


def test_none_and_na_are_options(world, tmp_path):
    task = {"questions": {"colour": COLOUR | {"criteria": ["None", "NA", "=1+1"]}}}
    eojev.run(world[0] / "scene.tif", task, model=ChannelModel(), out=tmp_path / "run", tile=80)
    labels = write_labels(
        tmp_path / "l.csv", [("r0_c0", "None"), ("r0_c1", "NA"), ("r0_c2", "'=1+1")], ("id", "colour")
    )
    assert list(labels_in(labels, tmp_path / "run").values()) == ["None", "NA", "=1+1"]


def test_json_lines_and_data_frames(run, tmp_path):
    rows = [{"id": "r0_c0", "answer": {"colour": "red"}, "images": []}, {"id": "r0_c1", "colour": "blue"}]
    (tmp_path / "l.jsonl").write_text("\n".join(map(json.dumps, rows)))
    frame = pd.DataFrame({"id": ["r0_c0", "r0_c1", "r0_c2"], "colour": ["red", "blue", None]})
    assert labels_in(tmp_path / "l.jsonl", run) == labels_in(frame, run) == {"r0_c0": "red", "r0_c1": "blue"}


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".gpkg", ".geojson"])
def test_an_export_gives_its_labels_and_never_the_models_answers(run, tmp_path, suffix):
    eojev.open_run(run).export(path := tmp_path / f"export{suffix}")
    with pytest.raises(DecisionError, match=r"no labels|no column"):
        labels_in(path, run)
    eojev.apply(run, labels={"r3_c4": "blue"}).export(path)
    assert labels_in(path, run) == {"r3_c4": "blue"}


def test_polygons_and_points_label_the_chips_under_them(run, tmp_path):
    shapes = [
        tile(0, 0).union(tile(0, 1)),
        tile(2, 2, inset=30),
        tile(5, 5).centroid,
        tile(6, 6).centroid,
        tile(6, 6, 9),
    ]
    vector = write_vector(tmp_path / "l.gpkg", shapes, kind=["red", "red", "blue", "red", "green"])
    assert labels_in(f"colour={vector}", run) == {"r0_c0": "red", "r0_c1": "red", "r5_c5": "blue"}


def test_ground_under_several_polygons_counts_once(run, tmp_path):
    def strip(chip, start, end):
        left, bottom, right, top = chip.bounds
        return shapely.box(left + start * (right - left), bottom, left + end * (right - left), top)

    nearly_the_same = [strip(tile(0, 0), 0, 0.3), strip(tile(0, 0), 0.1, 0.4)]
    apart = [strip(tile(2, 2), 0, 0.3), strip(tile(2, 2), 0.5, 0.8)]
    vector = write_vector(tmp_path / "l.gpkg", nearly_the_same + apart, colour=["red"] * 4)
    assert labels_in(vector, run) == {"r2_c2": "red"}


def test_features_bring_their_labels(world, tmp_path):
    vector = write_vector(tmp_path / "f.gpkg", [tile(1, 1), tile(1, 1, 5), tile(4, 4)], Colour=["Red", "blue", None])
    results = eojev.run(world[0] / "scene.tif", TASK, model=ChannelModel(), out=tmp_path / "run", features=vector)
    assert results.table["label"].to_pylist() == ["red", "blue", None]
    assert labels_in(vector, results) == {"0": "red", "1": "blue"}


def test_a_reference_raster_gives_the_majority_by_code(world, tmp_path):
    task = {"questions": {"colour": COLOUR | {"codes": {10: "red", 20: "blue"}}}}
    results = eojev.run(world[0] / "scene.tif", task, model=ChannelModel(), out=tmp_path / "run", tile=8)
    codes = np.full((8, 28), 10, np.uint8)
    codes[:, 11:16], codes[:, 16:21] = 20, 255
    assert labels_in(write_raster(tmp_path / "r.tif", codes, nodata=255), results) == {"r0_c0": "red", "r0_c1": "blue"}


def test_a_reference_raster_may_have_codes_of_seven_digits(tmp_path):
    task = {"questions": {"colour": COLOUR | {"codes": {1100001: "red", 1100002: "blue"}}}}
    scene = write_raster(tmp_path / "a.tif", np.full((3, 8, 16), 99, np.uint8))
    results = eojev.run(scene, task, model=ChannelModel(), tile=8)
    codes = np.tile(np.repeat(np.int32([1100001, 1100002]), 8), (8, 1))
    assert labels_in(write_raster(tmp_path / "r.tif", codes), results) == {"r0_c0": "red", "r0_c1": "blue"}


def test_applied_labels_are_never_overwritten(run, world, tmp_path):
    eojev.apply(run, labels={"r0_c0": "red"})
    with pytest.raises(DecisionError, match="'red' and 'blue'"):
        eojev.apply(run, labels={"r0_c0": "blue", "r0_c1": "blue"})
    command("apply", run, "--labels", write_labels(tmp_path / "l.csv", [("r0_c1", "green", "random")]))
    again = eojev.run(world[0] / "scene.tif", TASK, model=ChannelModel(), out=run, tile=8).table
    assert again.select(["label", "draw"])[:2].to_pydict() == {"label": ["red", "green"], "draw": [None, "random"]}
    assert eojev.apply(run, labels={"r0_c0": "blue"}, relabel=True).table["label"][0].as_py() == "blue"
