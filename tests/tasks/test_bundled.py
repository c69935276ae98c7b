"""The bundled tasks ask as EO-Jev was asked."""

import numpy as np
import pytest

import eojev
from d3_runtime import DecisionError
from eojev.asking.once import chip_of
from eojev.sources.spec import SourceSpec
from tests.support.models import ChannelModel
from tests.support.scenes import chips_of, ground, pixel_box, write_raster

HEIGHT, WIDTH = 220, 260
DATES = {"pre": ground(HEIGHT, WIDTH, 0), "post": ground(HEIGHT, WIDTH, 1)}


@pytest.fixture
def views(tmp_path):
    return {name: write_raster(tmp_path / f"{name}.tif", pixels) for name, pixels in DATES.items()}


def as_published(pixels, x0, y0, x1, y1):
    """The recipe step by step: draw on the whole image, and then crop."""
    image = np.pad(pixels.transpose(1, 2, 0), ((2, 2), (2, 2), (0, 0)))
    inside = image[y0 + 2 : y1 + 2, x0 + 2 : x1 + 2].copy()
    image[y0 : y1 + 4, x0 : x1 + 4] = (255, 0, 0)
    image[y0 + 2 : y1 + 2, x0 + 2 : x1 + 2] = inside
    side = max(96, 2 * max(x1 - x0, y1 - y0))
    left = min(max((x0 + x1) // 2 - side // 2, 0), WIDTH - side)
    top = min(max((y0 + y1) // 2 - side // 2, 0), HEIGHT - side)
    return image[2:-2, 2:-2][top : top + side, left : left + side]


def test_damage_shows_the_authors_crop_with_its_outline_on_both_dates(views):
    rng = np.random.default_rng(0)
    boxes = [(0, 0, 11, 13), (249, 207, 260, 220), (1, 100, 12, 112)]
    for x0, y0, width, height in rng.integers((0, 0, 10, 10), (160, 120, 100, 100), (20, 4)).tolist():
        boxes.append((x0, y0, x0 + width, y0 + height))
    chips = chips_of(views, "damage", features=[pixel_box(*box) for box in boxes])
    for chip, box in zip(chips, boxes, strict=True):
        assert chip.state == ""
        for picture, pixels in zip(chip.pictures, DATES.values(), strict=True):
            assert np.array_equal(picture.pixels, as_published(pixels, *box)), box


def test_damage_puts_the_earlier_picture_first_however_they_are_given(views, tmp_path):
    def digest(source):
        (chip,) = chips_of(source, "damage", features=pixel_box(50, 50, 70, 70))
        return chip.digest

    dated = [write_raster(tmp_path / f"202{year}0101.tif", pixels) for year, pixels in enumerate(DATES.values())]
    assert digest({"after": views["post"], "before": views["pre"]}) == digest(dated[::-1]) == digest(views)
    with pytest.raises(DecisionError, match="2021-01-01 comes after 2020-01-01"):
        digest({"a": dated[1], "b": dated[0]})
    with pytest.raises(DecisionError, match="2021-01-01 comes after 2020-01-01"):
        chip_of(SourceSpec.parse(dated[::-1]), eojev.Task.load("damage"))
    with pytest.raises(DecisionError, match="compares two pictures"):
        digest(views["post"])
    with pytest.raises(DecisionError, match="needs --features"):
        chips_of(views, "damage", tile=96)


def test_the_outline_and_the_crop_are_separate_options_that_bind_a_run(views, tmp_path):
    task = {"questions": {"roof": {"type": "noul", "instructions": "Is the outlined roof red?"}}}
    settings = {"features": pixel_box(100, 100, 120, 110), "model": ChannelModel(), "out": tmp_path / "run"}
    (picture,) = eojev.run(views["pre"], task | {"outline": True}, **settings).chip("0")
    rows, cols = np.nonzero((np.asarray(picture) == (255, 0, 0)).all(2))
    assert (picture.size, cols.min(), cols.max(), rows.min(), rows.max()) == ((64, 64), 20, 43, 25, 38)
    with pytest.raises(DecisionError, match="the task's outline: was 'true', now 'false'"):
        eojev.run(views["pre"], task | {"crop": True}, **settings)


def test_the_wordings_are_the_published_ones():
    def question(task, name):
        return eojev.Task.load(task).questions[name]

    assert question("damage", "damage").instructions == (
        "Image 1 was taken before and Image 2 after a disaster; both show the same place. "
        "How damaged is the building outlined in red?"
    )
    assert question("disaster", "disaster").keys == ("fire", "flooding", "wind", "earthquake", "tsunami", "volcano")
    assert len(eojev.Task.load("multilabel").questions) == 19
    assert question("multilabel", "beaches").instructions == "Does this image contain beaches, dunes or sands?"
    assert question("objects", "storage_tank").instructions == "Is there a storage tank in this image?"
    planes = question("counts", "planes")
    assert planes.keys == (*map(str, range(21)), "more than 20")
    assert planes.number.option_of(np.array([20, 21, 90])).tolist() == [20, 21, 21]
