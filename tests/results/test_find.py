"""`results.find` and `eojev find`"""

import json
import shutil

import geopandas
import numpy as np
import pandas
import pytest
from PIL import Image

import eojev
from d3_runtime import DecisionError
from eojev.asking import encoders
from eojev.stats.projection import Projection
from eojev.store import search_index
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import patchwork, write_raster

SIDE = 12
KINDS = np.random.default_rng(0).integers(0, 3, (SIDE, SIDE))
COLOURS = 40 + 150 * np.eye(3, dtype=int)[KINDS] + np.random.default_rng(1).integers(0, 30, (SIDE, SIDE, 3))
KIND_OF = {f"r{row}_c{col}": kind for (row, col), kind in np.ndenumerate(KINDS)}
REDS, GREENS = ([id for id in KIND_OF if KIND_OF[id] == kind] for kind in (0, 1))


class Wide(ChannelModel):
    """Has more features than a direction keeps."""

    def image_features(self, requests, *, fast=False):
        mixing = np.random.default_rng(0).normal(size=(3, 200))
        return [{"fast": np.tanh(pictures[0].pixels.mean((0, 1)) / 255 @ mixing)} for pictures in requests]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    pixels = patchwork(COLOURS)
    pixels[:, -8:, -8:] = 0
    return write_raster(tmp_path_factory.mktemp("find") / "scene.tif", pixels, nodata=0)


@pytest.fixture(scope="module")
def results(scene, encoder):
    task = TASK | {"questions": {"colour": COLOUR, "again": COLOUR}}
    return eojev.run(scene, task, encoder=encoder, out=scene.with_name("run"), tile=8)


def test_hits_are_the_nearest_by_standardised_cosine_without_the_examples(results):
    store = results.parts.features
    x = store.gather({store.best_of_images: 96}, np.sort(store.chips)).joined([store.best_of_images])
    x = (x - x.mean(0)) / x.std(0)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    cosines = x[1:] @ x[0]
    hits = results.find(like=["r0_c0"], top=10)
    assert list(hits.columns) == ["id", "similarity"]
    assert list(hits["id"]) == [list(KIND_OF)[1 + at] for at in np.argsort(-cosines)[:10]]
    assert hits["similarity"].to_numpy() == pytest.approx(np.sort(cosines)[::-1][:10], abs=1e-3)
    assert {KIND_OF[id] for id in hits["id"]} == {KINDS[0, 0]}
    assert results.find(hits).equals(results.find(list(hits["id"])))
    assert len(results.find(hits["id"], top=10**6)) == SIDE**2 - 11  # One chip has no data.


def test_unlike_pushes_its_own_kind_down_and_no_other(results):
    plain = results.find(REDS[0], top=90)
    hits = results.find(REDS[0], unlike=GREENS[:2], top=90)
    assert plain["id"].isin(GREENS).sum() > 3 * hits["id"].isin(GREENS).sum()
    assert list(hits["similarity"][:30]) == pytest.approx(list(plain["similarity"][:30]), abs=1e-6)


def test_an_image_is_encoded_as_the_run_was_and_one_of_its_own_needs_no_encoder(results, monkeypatch, tmp_path):
    Image.new("RGB", (30, 30), (50, 200, 50)).save(tmp_path / "green.png")
    assert {KIND_OF[id] for id in results.find(str(tmp_path / "g*.png"), top=20)["id"]} == {1}
    monkeypatch.setattr(encoders.EncoderChoice, "__call__", None)
    own = Image.fromarray(patchwork(COLOURS)[:, :8, :8].transpose(1, 2, 0).astype(np.uint8))
    assert results.find(own).equals(results.find("r0_c0"))


def test_a_raster_example_gets_the_rendering_of_the_run(tmp_path):
    pixels = (patchwork(COLOURS) * 10.0).astype(np.uint16)[::-1]
    options = {"model": Wide(), "fast": True, "tile": 8, "bands": "3,2,1", "range": (0, 2550)}
    results = eojev.run(write_raster(tmp_path / "deep.tif", pixels), TASK, out=tmp_path / "run", **options)
    example = write_raster(tmp_path / "example.tif", pixels[:, :8, :8] + 30)
    assert results.find(example, top=1, model=Wide())["similarity"][0] > 0.99
    assert {KIND_OF[id] for id in results.find(example, top=20, model=Wide())["id"]} == {KINDS[0, 0]}
    assert {
        KIND_OF[id] for id in results.find(Image.new("RGB", (8, 8), (200, 50, 50)), top=20, model=Wide())["id"]
    } == {0}
    with pytest.raises(DecisionError, match="give channels as --model"):
        results.find(example)
    with pytest.raises(DecisionError, match="the model was"):
        results.find(example, model=Wide(fingerprint="other"))


def test_a_stored_index_gives_what_the_features_give(scene, monkeypatch, tmp_path):
    monkeypatch.setattr(search_index, "FEWEST_CHIPS_STORED", 100)
    monkeypatch.setattr(search_index, "ROWS_AT_ONCE", 50)
    monkeypatch.setattr("eojev.store.features.BLOCK_ROWS", 20)
    results = eojev.run(scene, TASK, model=Wide(), fast=True, out=tmp_path / "run", tile=8)
    with monkeypatch.context() as patch:
        patch.setattr(Projection, "of", None)
        stored = results.find("r3_c3", top=200).set_index("id")["similarity"]
    other = eojev.run(scene, TASK, model=Wide(), fast=True, out=tmp_path / "other", tile=7)
    index = results.path / "parts/search.arrow"
    for damage in (
        lambda: shutil.copy(other.path / "parts/search.arrow", index),
        lambda: index.write_bytes(b"x"),
        index.unlink,
    ):
        damage()
        computed = results.find("r3_c3", top=200).set_index("id")["similarity"]
        assert computed[stored.index].to_numpy() == pytest.approx(stored.to_numpy(), abs=2e-3)


def test_words_search_a_run_of_an_image_text_model(scene, matcher, results, tmp_path):
    model = eojev.load(matcher, device="cpu", dtype="float32")
    quick = eojev.run(scene, TASK, model=model, out=tmp_path, tile=8)
    hits = quick.find(text="Solar panels", top=3)
    row, col = (8 * int(part[1:]) for part in hits["id"][0].split("_"))
    (best,) = model.image_features([[patchwork(COLOURS)[:, row : row + 8, col : col + 8].astype(np.uint8)]])
    assert hits["similarity"][0] == pytest.approx(
        best["embedding"] @ model.text_features(["solar panels"])[0], abs=1e-3
    )
    assert hits["similarity"].is_monotonic_decreasing
    with pytest.raises(DecisionError, match="--model quick"):
        results.find(text="solar panels")


def test_hits_export_in_their_order_with_their_similarity(results, tmp_path):
    said = command(
        "find", results.path, "--like", *REDS[:2], "--unlike", GREENS[0], "--top", 12, "-o", tmp_path / "hits.gpkg"
    )
    hits = results.find(REDS[:2], unlike=GREENS[0], top=12)
    assert hits["id"][0] in said.stdout
    layer = geopandas.read_file(tmp_path / "hits.gpkg")
    assert layer[["id", "similarity"]].values.tolist() == hits.values.tolist()
    assert layer.geometry.geom_equals(hits.to_geopandas(wide=True).geometry).all()

    some = hits[hits["id"] != hits["id"][1]].sort_values("similarity")
    for name in ("hits.csv", "hits.jsonl", "hits.parquet", "hits.geojson", "hits.tif", "hits.png"):
        assert all(path.stat().st_size for path in some.export(tmp_path / name))
    assert list(pandas.read_csv(tmp_path / "hits.csv")["id"]) == list(some["id"])
    assert json.loads((tmp_path / "hits.jsonl").read_text().splitlines()[0])["similarity"] == some["similarity"].min()
    with pytest.raises(DecisionError, match="one search"):
        pandas.concat([hits, hits]).export(tmp_path / "joined.csv")
    shown = [axes.images[0].get_array()[0, 0] for axes in hits.contact_sheet().axes if axes.images]
    assert [int(np.argmax(pixel)) for pixel in shown] == [0] * 12


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "either examples"),
        ({"unlike": "r0_c0"}, "either examples"),
        ({"text": " "}, "either examples"),
        ({"like": "r0_c0", "text": "water"}, "either examples"),
        ({"like": "r0_c99"}, "'r0_c99' is neither an image's file nor the id of a chip, such as 'r0_c0'"),
        ({"like": "r11_c11"}, "r11_c11 cannot be an example"),
        ({"like": "r0_c0", "unlike": "r0_c0"}, "both"),
        ({"like": "r0_c0", "top": 0}, "from 1 up"),
        ({"like": 1.5}, "not float"),
    ],
)
def test_a_bad_search_says_why(results, query, message):
    with pytest.raises(DecisionError, match=message):
        results.find(**query)
