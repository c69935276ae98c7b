"""Ranks a run's chips by how like some examples, or some words, they are."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.compute as pc

from eojev.asking.examples import example_chips, features_of_chips, features_of_text
from eojev.asking.loaders import ModelLike
from eojev.core.errors import InputError
from eojev.core.features import FeatureSpec
from eojev.core.halves import as_float32
from eojev.imagery.locations import is_remote
from eojev.overlays.view import RunView
from eojev.sources.inputs import SourceLike, absolute
from eojev.store.folder import RunFolder
from eojev.store.search_index import SearchIndex

Example: TypeAlias = SourceLike | int  # or a chip's id


@dataclass(frozen=True)
class Ranking:
    chips: np.ndarray  # best first
    similarities: np.ndarray

    @classmethod
    def of(cls, chips: np.ndarray, similarities: np.ndarray, top: int) -> "Ranking":
        """A tie goes to the earlier chip."""
        least = -np.partition(-similarities, top - 1)[top - 1] if top < len(chips) else -np.inf
        near_the_top = np.flatnonzero(similarities >= least)
        best = near_the_top[np.lexsort((chips[near_the_top], -similarities[near_the_top]))][:top]
        return cls(chips[best], similarities[best].astype(float).clip(max=1))


@dataclass(frozen=True)
class Examples:
    features: np.ndarray  # [examples, features]
    chips: np.ndarray  # those of the run among them


def search(view: RunView, like: object, unlike: object, text: str | None, top: int, model: ModelLike | None) -> Ranking:
    liked, disliked = _listed(like), _listed(unlike)
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top is a number of chips from 1 up, not {top!r}")
    if text is None and liked:
        return _by_examples(view, liked, disliked, top, model)
    if text and text.strip() and not (liked or disliked):
        return _by_text(view, text, top, model)
    raise InputError("give either examples with --like, and perhaps --unlike, or words with --text")


def compared_feature(view: RunView) -> FeatureSpec:
    spec = view.parts.features.best_of_images
    if spec is None:
        raise InputError("the run stored no features of images, so no chip is more like an example than another")
    return spec


def search_index_of(view: RunView) -> SearchIndex:
    spec = compared_feature(view)
    stored = SearchIndex.stored(RunFolder(view.path).search_file, spec, view.table)
    return stored or SearchIndex.of(view.parts.features, spec)


def _listed(given: Any) -> list[Example]:
    """One example, or any collection of them, such as a column of ids or earlier hits."""
    if isinstance(given, pandas.DataFrame) and "id" in given:
        return given["id"].tolist()
    if isinstance(given, np.ndarray):
        return [given] if given.ndim > 1 else given.tolist()
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return given.to_pylist()
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        return list(given)
    return [] if given is None else [given]


def _by_examples(
    view: RunView, like: Sequence[Example], unlike: Sequence[Example], top: int, model: ModelLike | None
) -> Ranking:
    spec = compared_feature(view)
    liked, disliked = _examples(view, spec, like, model), _examples(view, spec, unlike, model)
    if len(np.intersect1d(liked.chips, disliked.chips)):
        raise InputError("a chip is given both as --like and as --unlike")
    chips, similarities = search_index_of(view).similarities(liked.features, disliked.features)
    is_other = ~np.isin(chips, np.union1d(liked.chips, disliked.chips))
    return Ranking.of(chips[is_other], similarities[is_other], top)


def _by_text(view: RunView, text: str, top: int, model: ModelLike | None) -> Ranking:
    store = view.parts.features
    spec = store.best_of_images
    if spec is None or spec.kind != "embedding":
        raise InputError("words can only search the features of an image-text model; run with --fast --model quick")
    query = features_of_text(view.manifest, text, model)
    chips, similarities = [], []
    for block in store.blocks({spec: len(query)}):
        has_it = block.has([spec])
        chips.append(block.chips[has_it])
        similarities.append(as_float32(block.matrices[spec][has_it]) @ query)
    if not sum(map(len, chips)):
        raise InputError("words describe one picture, and each chip of this run has several")
    return Ranking.of(np.concatenate(chips), np.concatenate(similarities), top)


def _examples(view: RunView, spec: FeatureSpec, given: Sequence[Example], model: ModelLike | None) -> Examples:
    """An id comes before a file of the same name. An image that is one of the run's chips needs no model."""
    ids = [str(each) for each in given if _may_be_an_id(each)]
    chips_by_id = _chips_by(view, "id", pa.array(ids, pa.string()))
    own = []
    images = []
    for each in given:
        if _may_be_an_id(each) and str(each) in chips_by_id:
            own.append(chips_by_id[str(each)][0])
        else:
            images += example_chips(view.manifest, _as_image(view, each))
    chips_by_digest = _chips_by(view, "digest", pa.array([image.digest for image in images], pa.int64()))
    own += [chips[0] for chips in chips_by_digest.values()]
    copies = [chip for chips in chips_by_digest.values() for chip in chips]

    features = _stored_features(view, spec, own)
    new = [image for image in images if image.digest not in chips_by_digest]
    if new:
        computed = features_of_chips(view.manifest, spec, new, model)
        if computed.shape[1] != features.shape[1]:
            raise InputError("each chip of this run is several pictures; give a chip's id as the example")
        features = np.concatenate([features, computed])
    return Examples(features, np.array([*own, *copies], int))


def _may_be_an_id(example: object) -> bool:
    return isinstance(example, str | int | np.integer)


def _stored_features(view: RunView, spec: FeatureSpec, chips: Sequence[int]) -> np.ndarray:
    store = view.parts.features
    block = store.gather({spec: store.sizes[spec]}, np.unique(np.array(chips, int)))
    lacking = block.chips[~block.has([spec])]
    if len(lacking):
        (row,) = view.table.filter(pc.field("chip") == lacking[0])[:1].to_pylist()
        raise InputError(f"{row['id']} cannot be an example: {row['message'] or 'it has no features of images'}")
    return block.matrices[spec]


def _chips_by(view: RunView, column: str, values: pa.Array) -> dict[object, list[int]]:
    found: dict[object, list[int]] = {}
    if len(values):
        for row in view.table.select([column, "chip"]).filter(pc.is_in(view.table[column], values)).to_pylist():
            found.setdefault(row[column], []).append(row["chip"])
    return found


def _as_image(view: RunView, example: Example) -> SourceLike:
    is_a_file = isinstance(example, str) and (is_remote(example) or _names_files(absolute(example)))
    if _may_be_an_id(example) and not is_a_file:
        some_id = view.table["id"][0].as_py()
        raise InputError(f"{example!r} is neither an image's file nor the id of a chip, such as {some_id!r}")
    return cast(SourceLike, example)


def _names_files(path: str) -> bool:
    return any(glob.glob(pattern, recursive=True) for pattern in (glob.escape(path), path))  # noqa: PTH207
