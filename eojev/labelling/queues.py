"""Which chips to show a person. Each queue returns chip numbers in the order to label them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.errors import InputError
from eojev.jobs.features import feature_sizes, gather_features
from eojev.results import Results

MOST_CLUSTERED = 10_000
CLUSTER_DIMENSIONS = 32


def random_queue(results: Results, usable: np.ndarray, needing: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The start of one fixed shuffle of the run, long enough to hold `count` chips that need labels.

    Chips that have labels stay in it. Skipping them would bias the audit against whatever was labelled first.
    """
    shuffled = np.random.default_rng(seed).permutation(results.manifest.chips)
    shuffled = shuffled[np.isin(shuffled, usable)]
    return shuffled[: np.flatnonzero(np.isin(shuffled, needing))[:count][-1] + 1]


def uncertain_queue(rows: pa.Table, count: int) -> np.ndarray:
    """Answers that a policy did not accept come first, and then the least probable."""
    rows = rows.filter(pc.field("answer").is_valid())
    if not len(rows):
        raise InputError("the run has no answers to be unsure of yet; start with --diverse, and teach a head")
    order = np.lexsort((rows["probability"].to_numpy(), rows["accepted"].fill_null(False).to_numpy()))
    chips = rows["chip"].to_numpy()[order]
    return chips[np.sort(np.unique(chips, return_index=True)[1])[:count]]


def diverse_queue(results: Results, needing: np.ndarray, labelled: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The most typical chip of each cluster of features, from the largest clusters that have no label yet."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.metrics import pairwise_distances
    from sklearn.preprocessing import scale

    rng = np.random.default_rng(seed)
    chips = np.union1d(rng.permutation(needing)[:MOST_CLUSTERED], rng.permutation(labelled)[:count])
    files = results.folder.feature_files()
    sizes = feature_sizes(files)
    if (name := next((name for name in ("last", "fast", "colour") if name in sizes), None)) is None:
        raise InputError("the run stored no features of images, so no chip is more diverse than another")
    x = gather_features(files, {name: sizes[name]}, chips)[name]
    x = scale(np.nan_to_num(x).astype(float))
    if min(x.shape) > CLUSTER_DIMENSIONS:
        x = PCA(CLUSTER_DIMENSIONS, random_state=seed).fit_transform(x)
    is_new = np.isin(chips, needing)
    clusters = KMeans(min(count + np.sum(~is_new), len(np.unique(x, axis=0))), random_state=seed).fit(x)
    distances = pairwise_distances(x, clusters.cluster_centers_)[np.arange(len(x)), clusters.labels_]
    by_distance = np.argsort(distances, kind="stable")
    is_typical = np.isin(np.arange(len(x)), by_distance[np.unique(clusters.labels_[by_distance], return_index=True)[1]])
    is_known = np.isin(clusters.labels_, clusters.labels_[~is_new])
    order = np.lexsort((-np.bincount(clusters.labels_)[clusters.labels_], is_known, ~is_typical))
    return chips[order[is_new[order]][:count]]
