"""Chips of every kind, to label first."""

import numpy as np

from eojev.core.errors import InputError
from eojev.store.features import FeatureStore

MOST_CLUSTERED = 10_000


class NothingToCluster(InputError):
    """No chip that needs a label has features of images."""


def diverse_chips(store: FeatureStore, needing: np.ndarray, labelled: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Of `needing`, the most typical of each cluster of features, from the largest that hold none of `labelled`."""
    from eojev.stats.clusters import most_typical_first  # scikit-learn is slow to import.

    spec = store.best_of_images
    if spec is None:
        raise NothingToCluster("the run stored no features of images, so no chip is more diverse than another")
    rng = np.random.default_rng(seed)
    some_needing = rng.permutation(needing)[:MOST_CLUSTERED]
    some_labelled = rng.permutation(labelled)[:count]
    block = store.gather({spec: store.sizes[spec]}, np.union1d(some_needing, some_labelled))
    block = block.rows(block.has([spec]))  # A head could learn nothing from the others.
    if not len(block.chips):
        raise NothingToCluster("none of the chips that need a label has features of images, so none is more diverse")
    features = np.nan_to_num(block.joined([spec]))
    return block.chips[most_typical_first(features, np.isin(block.chips, some_labelled), count, seed)]
