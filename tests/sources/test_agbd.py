import h5py
import numpy as np
import pytest

import eojev
from d3_runtime import DecisionError
from tests.support.agbd import ORDER, write_patches
from tests.support.models import ChannelModel
from tests.support.scenes import chips_of


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "agbd.h5", "w") as file:
        for seed, tile in enumerate(("30NXM", "35VLJ")):
            write_patches(file.create_group(tile), 3, seed)
        yield file


def test_patches_are_rendered_and_labelled(file):
    tile = file["35VLJ"]
    tile["S2_bands"][1], tile["ALOS_bands"][1], tile["GEDI/agbd"][1] = 900, round(10 ** ((83 - 10) / 20)), 123.5
    tile["S2_bands"][1, :, :, ORDER.index("B04")] = 1000 + 1100
    cover = np.full((25, 25), 111)
    cover[10], cover[0, 0], cover[24, 24] = 40, 255, 0
    tile["LC"][1, :, :, 0] = cover
    chip = chips_of(file.filename, "forest")[4]
    assert chip.id == "35VLJ/1"
    assert [image.getpixel((5, 5)) for image in chip.images] == [(102, 0, 0), (0, 102, 0), (153, 204, 0)]
    assert chip.labels == {
        "biomass": "123.5",
        "land_cover": "closed evergreen needle-leaf forest",
        "patches": "3",
        "human_activity": "true",
    }
    assert chip.area_m2 == 250**2


def test_evaluate_gives_the_papers_metrics_and_marks_derived_labels(file, tmp_path):
    found = eojev.evaluate(eojev.run(file.filename, "forest", model=ChannelModel(), out=tmp_path / "run"))
    assert [name for name in found if "derived_labels" in found[name]] == ["human_activity", "patches"]
    assert {"accuracy", "macro_precision", "macro_recall", "macro_f1"} <= set(found["land_cover"])
    assert {"rmse", "mae", "r2", "accuracy"} <= set(found["patches"]) & set(found["biomass"])


def test_the_lite_layout_with_another_band_order_and_no_offset(file, tmp_path):
    with h5py.File(tmp_path / "lite.h5", "w") as lite:
        for key in ("ALOS_bands", "LC", "GEDI/agbd"):
            lite[key] = file["30NXM"][key][:]
        lite["S2_bands"] = file["30NXM/S2_bands"][:][..., ::-1] - 1000
        lite["S2_bands"].attrs["order"] = np.array(ORDER[::-1], "S3")
    assert [chip.digest for chip in chips_of(tmp_path / "lite.h5", "forest")] == [
        chip.digest for chip in chips_of(file.filename, "forest")[:3]
    ]


def test_a_missing_key_or_band_is_named(file):
    file["35VLJ/S2_bands"].attrs["order"] = [*ORDER[:-1], "B10"]
    with pytest.raises(DecisionError, match="group 35VLJ, lacks the band B12"):
        chips_of(file.filename, "forest")
    del file["30NXM/GEDI"]
    with pytest.raises(DecisionError, match="has no GEDI/agbd"):
        chips_of(file.filename, "forest")
