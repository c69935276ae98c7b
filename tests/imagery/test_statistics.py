import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from eojev.core.features import COLOUR, TEXTURE
from eojev.imagery.statistics import picture_statistics


def as_picture(grey, zoom=1):
    return np.dstack([grey.repeat(zoom, 0).repeat(zoom, 1)] * 3).astype(np.uint8)


@pytest.mark.parametrize("zoom", [1, 2, 8])
def test_texture_is_that_of_a_thumbnail_by_its_plain_definition(zoom):
    grey = np.random.default_rng(0).integers(0, 256, (32, 32))
    plain = []
    for distance in (1, 2, 4):
        differences = [np.abs(each[distance:] - each[:-distance]) for each in (grey, grey.T)]
        darkest = sliding_window_view(grey, (2 * distance, 2 * distance)).min((2, 3))
        plain += [np.mean(differences), darkest.std(), np.ptp(darkest)]
    assert picture_statistics([as_picture(grey, zoom)])[TEXTURE] == pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (500, 500)])
def test_a_gap_is_neither_colour_nor_texture(shape):
    valid = np.ones(shape, bool)
    valid[:, 1 : shape[1] // 2] = False
    found = picture_statistics([as_picture(120 * valid)], valid)
    assert found[COLOUR] == pytest.approx([120, 0, 120, 120, 120] * 3)
    assert not found[TEXTURE].any()


def test_a_single_valid_pixel_has_no_texture():
    valid = np.zeros((500, 500), bool)
    valid[0, 0] = True
    assert not picture_statistics([as_picture(120 * valid)], valid)[TEXTURE].any()
