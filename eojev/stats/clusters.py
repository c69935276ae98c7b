"""Picks rows of every kind."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from eojev.core.giving_way import give_way

DIMENSIONS = 32


def most_typical_first(x: np.ndarray, is_known: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Up to `count` unknown rows: the most typical of each cluster, from large and unknown clusters first."""
    x = scale(x)
    give_way()
    if min(x.shape) > DIMENSIONS:
        x = PCA(DIMENSIONS, random_state=seed).fit_transform(x)
    give_way()
    distinct_rows = len(np.unique(x, axis=0))
    means = KMeans(min(count + is_known.sum(), distinct_rows), random_state=seed).fit(x)
    cluster = means.labels_
    by_distance = np.argsort(np.linalg.norm(x - means.cluster_centers_[cluster], axis=1), kind="stable")
    _, nearest = np.unique(cluster[by_distance], return_index=True)
    is_typical = np.isin(np.arange(len(x)), by_distance[nearest])
    is_in_a_known_cluster = np.isin(cluster, cluster[is_known])
    cluster_size = np.bincount(cluster)[cluster]
    order = np.lexsort((-cluster_size, is_in_a_known_cluster, ~is_typical))  # by the last key first
    return order[~is_known[order]][:count]
