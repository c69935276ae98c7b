"""Sources that are no paths."""

import datetime
import hashlib

import numpy as np
import pystac
import pytest
from odc.geo.geobox import GeoBox
from PIL import ExifTags, Image

import eojev
from d3_runtime import DecisionError
from eojev.imagery import files
from eojev.imagery.arrays import ArrayRaster
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import NORTH_UP, UTM, chips_of, ground, write_raster

PIXELS = ground(20, 28)


@pytest.fixture
def table_of(tmp_path_factory):
    def run(source, **options):
        return eojev.run(source, TASK, model=ChannelModel(), out=tmp_path_factory.mktemp("run"), **options).table

    return run


def test_an_array_gives_the_rows_of_its_file(table_of, tmp_path):
    from_file = table_of(write_raster(tmp_path / "a.tif", PIXELS, crs=None), tile=8)
    for array in (PIXELS, PIXELS.transpose(1, 2, 0), Image.fromarray(PIXELS.transpose(1, 2, 0))):
        assert table_of(array, tile=8).equals(from_file)
    with pytest.raises(DecisionError, match="has no CRS"):
        table_of(PIXELS, tile="80m")


def test_a_masked_hole_in_a_photo_is_no_ground():
    photo = np.ma.masked_array(ground(24, 24))
    photo[:, 8:16, 8:16] = photo[0, :4] = np.ma.masked
    for array in (photo, photo.transpose(1, 2, 0), photo[1]):
        assert [chip.valid_fraction for chip in chips_of(array, tile=8)] == [1, 1, 1, 1, 0, 1, 1, 1, 1]


def test_a_raster_with_a_grid_and_a_stac_item_give_the_rows_of_their_file(table_of, tmp_path):
    path = write_raster(tmp_path / "a.tif", PIXELS)
    item = pystac.Item("a", None, None, datetime.datetime(2024, 5, 1), {})
    item.add_asset("visual", pystac.Asset(str(path)))
    raster = ArrayRaster("a", PIXELS, grid=GeoBox((20, 28), NORTH_UP, UTM))
    from_file = table_of(path, tile="80m")
    assert table_of(item, tile="80m").equals(from_file)
    assert table_of(raster, tile="80m").equals(from_file)


def test_a_list_is_whole_chips_and_a_dict_is_views(table_of):
    red = PIXELS[[1, 0, 2]]
    assert table_of([PIXELS, red]).select(["id", "answer"]).to_pydict() == {
        "id": ["0", "1"],
        "answer": ["green", "red"],
    }
    assert set(table_of({"pre": PIXELS, "post": red}, tile=8)["answer"].to_pylist()) == {"red"}


@pytest.mark.parametrize("options", [{"tile": 8}, {}])
def test_a_run_on_an_array_resumes_on_the_same_pixels_only(options, tmp_path):
    settings = {"task": TASK, "out": tmp_path / "run", **options}
    eojev.run(PIXELS, model=ChannelModel(), **settings)
    eojev.run(PIXELS.copy(), model=(model := ChannelModel()), **settings)
    assert model.calls == 0
    with pytest.raises(DecisionError, match="the source has changed"):
        eojev.run(ground(20, 28, seed=1), model=model, **settings)
    with pytest.raises(DecisionError, match="was in memory; give it again"):
        eojev.review(tmp_path / "run", tmp_path / "a.html", random=1)
    assert eojev.review(tmp_path / "run", tmp_path / "a.html", random=1, source=PIXELS) == 1


def test_what_is_no_source_is_named(table_of):
    with pytest.raises(DecisionError, match="and not int"):
        table_of(5)


def test_a_run_hashes_its_file_and_each_chip_once(tmp_path, monkeypatch):
    scene = write_raster(tmp_path / "a.tif", ground(16, 16))
    chain = {"questions": {"first": COLOUR, "second": COLOUR | {"after": "first"}}}
    fingerprinted, hashed = [], []
    content_digest, sha256 = files.content_digest, hashlib.sha256
    monkeypatch.setattr(files, "content_digest", lambda path: fingerprinted.append(path) or content_digest(path))
    monkeypatch.setattr(
        hashlib, "sha256", lambda data=b"": hashed.append(np.frombuffer(data, "u1").size) or sha256(data)
    )
    eojev.run(scene, chain, model=ChannelModel(), out=tmp_path / "run", tile=8)
    assert fingerprinted == [scene]
    assert hashed.count(8 * 8 * 3) == 4


@pytest.mark.parametrize(("mode", "suffix"), [("RGB", "jpg"), ("CMYK", "jpg"), ("P", "png"), ("RGBA", "png")])
def test_a_pil_image_gives_the_rows_of_its_file(table_of, tmp_path, mode, suffix):
    image, exif = Image.fromarray(PIXELS[:, :2].transpose(1, 2, 0)).convert(mode), Image.Exif()
    if suffix == "jpg":
        exif[ExifTags.Base.Orientation] = 6
    if mode == "RGBA":
        image.paste((9, 9, 9, 0), (0, 0, 8, 2))
    image.save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert table_of(Image.open(path), tile=8).equals(table_of(path, tile=8))
