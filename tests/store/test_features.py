import numpy as np
import pytest

from eojev.core.features import COLOUR, FeatureSpec
from eojev.sources.chip import Chip
from eojev.store import features
from eojev.store.features import FeatureStore, feature_file, feature_table, join_feature_tables, write_feature_file

LAST = FeatureSpec.of_network("last", "model")
HIDDEN = FeatureSpec.of_network("hidden", "model", "a:b[3]")
SPECS = [COLOUR, LAST, HIDDEN]


def random_chip(index, rng):
    """Any feature may be missing, or have the size of two images."""
    sizes = {spec: rng.choice([0, 3, 3, 3, 3, 6]) for spec in SPECS}
    vectors = {spec: rng.integers(-99, 99, size) / 4 for spec, size in sizes.items() if size}
    return Chip(int(index), "", "", {}, features=vectors)


@pytest.mark.parametrize("seed", range(5))
def test_a_store_gives_each_chips_latest_features(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "BLOCK_ROWS", 7)
    rng = np.random.default_rng(seed)
    parts, latest = [], {}
    for number, count in enumerate([40, 0, 1, 25]):
        chips = [random_chip(index, rng) for index in rng.choice(60, count, replace=False)]
        latest |= {chip.index: chip.features for chip in chips if chip.features}
        batches = [feature_table(chips[start : start + 2]) for start in range(0, count, 2)]
        write_feature_file(join_feature_tables(batches), tmp_path / str(number))
        parts.append(feature_file(tmp_path / str(number)))
    on_disk = FeatureStore(SPECS, parts)
    wanted = np.sort(rng.choice(70, 30, replace=False))
    assert on_disk.sizes == dict.fromkeys(SPECS, 3)
    for store in (on_disk, on_disk.in_memory(), on_disk.in_memory(wanted)):
        for spec, size in [(COLOUR, 3), (LAST, 6), (HIDDEN, 3)]:
            vectors = [latest.get(chip, {}).get(spec, []) for chip in wanted]
            expected = [each if len(each) == size else [np.nan] * size for each in vectors]
            block = store.gather({spec: size}, wanted)
            np.testing.assert_array_equal(block.joined([spec]), expected)
            assert list(block.has([spec])) == [len(each) == size for each in vectors]
    assert sorted(np.concatenate([block.chips for block in on_disk.blocks(on_disk.sizes)])) == sorted(latest)


def test_a_value_past_float16_is_clipped_and_a_missing_band_does_not_lose_the_rest():
    chip = Chip(0, "", "", {}, features={LAST: np.array([1e9, -1e9]), COLOUR: np.array([np.nan, 1e9])})
    store = FeatureStore.of_table(SPECS, feature_table([chip]))
    (block,) = store.blocks(store.sizes)
    np.testing.assert_array_equal(block.joined([LAST, COLOUR]), [[65504, -65504, np.nan, 1e9]])
    assert block.has([COLOUR]).all()
