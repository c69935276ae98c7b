import numpy as np
import pytest
from scipy.spatial.distance import cdist

from eojev.stats.novelty import COMPONENTS, NEIGHBOURS, TINY, KnownChips


def plain_novelty(known, new):
    mean, deviation = np.nanmean(known, 0), np.nanstd(known, 0)
    known, new = (np.nan_to_num((each - mean) / (deviation + TINY * deviation.mean())) for each in (known, new))
    _, singular_values, directions = np.linalg.svd(known, full_matrices=False)
    count = min(COMPONENTS, len(known) // 2)
    components, weights = directions[:count].T, 1 / np.sqrt(1 + singular_values[:count] ** 2 / len(known))
    left_over = np.sum((new - new @ components @ components.T) ** 2, axis=1)
    points = known @ components * weights
    spacing = np.sort(cdist(points, points))[:, 1 : NEIGHBOURS + 1].mean(1)
    spacing += 0.1 * spacing.mean() + TINY
    distances = cdist(new @ components * weights, points)
    return np.sqrt(left_over + distances.min(1) ** 2 / (spacing / np.median(spacing))[distances.argmin(1)])


@pytest.mark.parametrize(("chips", "features"), [(200, 15), (200, 200), (200, 300), (12, 15)])
def test_novelty_equals_its_plain_definition(chips, features):
    rng = np.random.default_rng(0)
    values = 100 + rng.normal(size=(chips + 50, features)) @ rng.normal(size=(features, features))
    values[rng.random(values.shape) < 0.01] = np.nan
    known, new = values[:chips], values[chips:]
    assert KnownChips.of(known).novelty(new) == pytest.approx(plain_novelty(known, new), rel=1e-3)


def test_chips_that_are_all_alike_make_any_other_novel():
    known = KnownChips.of(np.tile([3.0, np.nan], (20, 1)))
    assert known.novelty(np.array([[3.0, np.nan], [4.0, np.nan]])) == pytest.approx([0, 1 / TINY])
