"""Which chips are like those that a head was taught on, or that an audit was drawn from."""

import base64
import functools
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, model_validator

from eojev.core.features import COLOUR, FeatureSpec
from eojev.stats.novelty import FOLDS, KnownChips, usual_limit
from eojev.store.features import FeatureStore

MOST_KNOWN_CHIPS = 600
FEWEST_KNOWN_CHIPS = 2 * FOLDS
SHARE_HELD_BACK = 0.015  # of further chips like the known ones, by all checks together
BEST_KINDS_FIRST = ("last", "fast", "early", "bands")


class FeatureCheck(BaseModel):
    model_config = ConfigDict(frozen=True)

    feature: FeatureSpec
    limit: float  # on a chip's novelty
    tensors: str = Field(repr=False)  # those of `KnownChips`, as safetensors in base64

    @classmethod
    def of(cls, feature: FeatureSpec, known: np.ndarray, share_held_back: float) -> "FeatureCheck":
        arrays = {name: np.ascontiguousarray(array) for name, array in KnownChips.of(known)._asdict().items()}
        tensors = base64.b64encode(safetensors.numpy.save(arrays)).decode()
        return cls(feature=feature, limit=usual_limit(known, share_held_back), tensors=tensors)

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        try:
            _ = self.known
        except (safetensors.SafetensorError, TypeError):
            raise ValueError("its tensors cannot be read") from None
        return self

    @property
    def known(self) -> KnownChips:
        return _decoded(self.tensors)

    def unfamiliar_chips(self, store: FeatureStore) -> np.ndarray:
        found = [chips[self.known.novelty(matrix) > self.limit] for chips, matrix in self._blocks(store)]
        return np.concatenate([np.array([], int), *found])

    def is_shifted(self, chips: np.ndarray, sites: np.ndarray, store: FeatureStore) -> np.ndarray:
        """For each site, by its number. `chips` are sorted, and `sites` has that of each."""
        sums = np.zeros((sites.max() + 1, len(self.known.weights)))
        counts = np.zeros(len(sums))
        for some, matrix in self._blocks(store, chips):
            their_sites = sites[np.searchsorted(chips, some)]
            np.add.at(sums, their_sites, self.known.placed(matrix))
            np.add.at(counts, their_sites, 1)
        return self.known.is_shifted(sums, counts)

    def _blocks(self, store: FeatureStore, chips: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A chip that lacks the feature is passed over."""
        for block in store.blocks({self.feature: len(self.known.mean)}, chips):
            having = block.rows(block.has([self.feature]))
            yield having.chips, having.matrices[self.feature]


class Familiarity(BaseModel):
    """It needs no labels. No score sees every change of imagery, so it holds chips back and certifies nothing."""

    model_config = ConfigDict(frozen=True)

    checks: list[FeatureCheck]

    @classmethod
    def of(cls, store: FeatureStore, chips: np.ndarray, among: Collection[FeatureSpec]) -> "Familiarity":
        """By the best of the features `among`, and by colour, which is all that a served model leaves to go by."""
        some = np.sort(np.random.default_rng(0).permutation(np.unique(chips))[:MOST_KNOWN_CHIPS])
        sizes = {spec: store.sizes[spec] for spec in [*_best_of(among), COLOUR] if spec in store.sizes}
        block = store.gather(sizes, some)
        known = {spec: block.rows(block.has([spec])).joined([spec]) for spec in sizes}
        known = {spec: matrix for spec, matrix in known.items() if len(matrix) >= FEWEST_KNOWN_CHIPS}
        return cls(checks=[FeatureCheck.of(spec, each, SHARE_HELD_BACK / len(known)) for spec, each in known.items()])

    @property
    def features(self) -> list[FeatureSpec]:
        return [check.feature for check in self.checks]

    def is_unfamiliar(self, chips: np.ndarray, store: FeatureStore) -> np.ndarray:
        found = [check.unfamiliar_chips(store) for check in self.checks]
        return np.isin(chips, np.concatenate([np.array([], int), *found]))

    def is_on_another_site(self, chips: np.ndarray, sites: np.ndarray, store: FeatureStore) -> np.ndarray:
        """Whether each chip's site is unlike the known ones as a whole, even if every chip of it is familiar."""
        if not (self.checks and len(chips)):
            return np.ones(len(chips), bool)
        return np.any([check.is_shifted(chips, sites, store)[sites] for check in self.checks], axis=0)


@functools.lru_cache(maxsize=16)
def _decoded(tensors: str) -> KnownChips:
    return KnownChips(**safetensors.numpy.load(base64.b64decode(tensors)))


def _best_of(specs: Collection[FeatureSpec]) -> list[FeatureSpec]:
    """Several only where each source has its own band statistics."""
    for kind in BEST_KINDS_FIRST:
        if found := [spec for spec in specs if spec.kind == kind]:
            return found
    return []
