"""What is held back when no network gives features, as with a served model."""

import numpy as np

from eojev.core.features import COLOUR, TEXTURE
from eojev.imagery.statistics import picture_statistics
from eojev.overlays.familiarity import Familiarity
from eojev.sources.chip import Chip
from eojev.store.features import FeatureStore, feature_table

CHIPS = np.arange(1500)


def picture(rng, kind):
    """Roofs and a cloud whiten as many pixels."""
    pixels = rng.integers(40, 120, 3) + rng.integers(-20, 20, (32, 32, 1))
    side = rng.integers(5, 9)
    white = np.zeros((16, 16), bool)
    white[:side, :side] = True
    if kind == "roofs":
        white = rng.permutation(white.ravel()).reshape(16, 16)
    pixels[white.repeat(2, 0).repeat(2, 1)] = 250
    if kind == "sea":
        pixels[:] = 0, 10, 200
    return pixels.astype(np.uint8)


def store_of(kind, seed, with_texture=CHIPS):
    rng, chips = np.random.default_rng(seed), []
    for index in CHIPS.tolist():
        features = picture_statistics([picture(rng, kind)])
        if index not in with_texture:
            del features[TEXTURE]
        chips.append(Chip(index, "", "", {}).with_features(features))
    return FeatureStore.of_table([COLOUR, TEXTURE], feature_table(chips))


def test_a_cloud_is_told_from_as_many_white_roofs():
    familiarity = Familiarity.of(store_of("roofs", 0), CHIPS, among=[])
    assert familiarity.is_unfamiliar(CHIPS, store_of("cloud", 1)).mean() >= 0.9
    assert familiarity.is_unfamiliar(CHIPS, store_of("roofs", 2)).mean() <= 0.03


def test_a_stored_run_without_texture_is_checked_by_colour():
    familiarity = Familiarity.of(store_of("roofs", 0), CHIPS, among=[])
    assert familiarity.is_unfamiliar(CHIPS, store_of("sea", 1, with_texture=[])).all()
    assert familiarity.is_unfamiliar(CHIPS, store_of("roofs", 2, with_texture=[])).mean() <= 0.03


def test_texture_that_only_some_chips_have_does_not_stand_for_the_run():
    resumed = store_of("roofs", 0, with_texture=CHIPS[:200])
    assert Familiarity.of(resumed, CHIPS, among=[]).features == [COLOUR]
