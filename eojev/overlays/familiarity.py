"""Which chips are like those that a head was taught on, or that an audit was drawn from."""

import base64
import functools
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, model_validator

from eojev.core.features import COLOUR, NETWORK_KINDS, TEXTURE, FeatureSpec
from eojev.stats.novelty import FOLDS, KnownChips, usual_limit
from eojev.store.features import FeatureBlock, FeatureStore

MOST_KNOWN_CHIPS = 600
FEWEST_KNOWN_CHIPS = 2 * FOLDS
SHARE_HELD_BACK = 0.02  # at most, of further chips like the known ones, by all checks together
BEST_KINDS_FIRST = (*NETWORK_KINDS, "bands")


class FeatureCheck(BaseModel):
    model_config = ConfigDict(frozen=True)

    features: list[FeatureSpec]  # side by side
    sizes: list[int]
    limit: float  # on a chip's novelty
    tensors: str = Field(repr=False)  # those of `KnownChips`, as safetensors in base64

    @classmethod
    def of(cls, block: FeatureBlock, share_held_back: float) -> "FeatureCheck":
        known = block.joined(block.matrices)
        arrays = {name: np.ascontiguousarray(array) for name, array in KnownChips.of(known)._asdict().items()}
        return cls(
            features=list(block.matrices),
            sizes=[matrix.shape[1] for matrix in block.matrices.values()],
            limit=usual_limit(known, share_held_back),
            tensors=base64.b64encode(safetensors.numpy.save(arrays)).decode(),
        )

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        try:
            size = len(self.known.mean)
        except (safetensors.SafetensorError, TypeError):
            raise ValueError("its tensors cannot be read") from None
        if (len(self.sizes), sum(self.sizes)) != (len(self.features), size):
            raise ValueError("its sizes do not fit its features and tensors")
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
        """A chip that lacks one of the features is passed over."""
        for block in store.blocks(dict(zip(self.features, self.sizes, strict=True)), chips):
            having = block.rows(block.has(self.features))
            yield having.chips, np.hstack([having.matrices[spec] for spec in self.features])


class Familiarity(BaseModel):
    """It needs no labels. No score sees every change of imagery, so it holds chips back and certifies nothing."""

    model_config = ConfigDict(frozen=True)

    checks: list[FeatureCheck]

    @classmethod
    def of(cls, store: FeatureStore, chips: np.ndarray, among: Collection[FeatureSpec]) -> "Familiarity":
        """Of `chips`: by the best of the features `among`, and by colour and texture, which a served model leaves too.

        Colour alone is for the chips of earlier releases, which have no texture.
        """
        some = np.sort(np.random.default_rng(0).permutation(np.unique(chips))[:MOST_KNOWN_CHIPS])
        blocks = [_known_block(store, [spec], some) for spec in _best_of(among)]
        colour = _known_block(store, [COLOUR], some)
        with_texture = _known_block(store, [COLOUR, TEXTURE], some)
        blocks.append(colour)
        # A stored run that was resumed has texture for only some chips, such as those at its edges.
        if len(with_texture.chips) == len(colour.chips):
            blocks.append(with_texture)
        blocks = [block for block in blocks if len(block.chips) >= FEWEST_KNOWN_CHIPS]
        return cls(checks=[FeatureCheck.of(block, SHARE_HELD_BACK / len(blocks)) for block in blocks])

    @property
    def features(self) -> list[FeatureSpec]:
        return list(dict.fromkeys(spec for check in self.checks for spec in check.features))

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


def _known_block(store: FeatureStore, specs: list[FeatureSpec], chips: np.ndarray) -> FeatureBlock:
    """Of those of `chips` that have all of `specs`."""
    if any(spec not in store.sizes for spec in specs):
        return FeatureBlock(chips[:0], {})
    block = store.gather({spec: store.sizes[spec] for spec in specs}, chips)
    return block.rows(block.has(specs))


def _best_of(specs: Collection[FeatureSpec]) -> list[FeatureSpec]:
    """Several only where each source has its own band statistics."""
    for kind in BEST_KINDS_FIRST:
        if found := [spec for spec in specs if spec.kind == kind]:
            return found
    return []
