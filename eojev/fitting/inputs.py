"""The features of the labelled chips, with the answers that the heads fitted so far give them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eojev.core.features import FeatureSpec
from eojev.overlays.linear_head import LinearHead
from eojev.stats.linear import ColumnGroup, Scaling
from eojev.stats.streamed import Blocks
from eojev.store.features import FeatureBlock, FeatureStore

MOST_VALUES_HELD = 2**25  # Past this, the features stay in their files.


@dataclass(frozen=True)
class HeadInputs:
    store: FeatureStore
    sizes: dict[FeatureSpec, int]  # of all that a head could read
    own_answers: FeatureBlock  # for every labelled chip

    @classmethod
    def of(cls, store: FeatureStore, chips: np.ndarray) -> "HeadInputs":
        """`chips` are sorted, here and in every method."""
        is_small = len(chips) * sum(store.sizes.values()) <= MOST_VALUES_HELD
        return cls(store.in_memory(chips) if is_small else store, store.sizes, FeatureBlock(chips, {}))

    @property
    def chips(self) -> np.ndarray:
        return self.own_answers.chips

    def with_own_answers(self, question: str, probabilities: np.ndarray) -> "HeadInputs":
        """They take the place of the model's answers to that question."""
        own = FeatureSpec.of_answers(question)
        sizes = {spec: size for spec, size in self.sizes.items() if spec.name != own.name}
        sizes[own] = probabilities.shape[1]
        sizes = dict(sorted(sizes.items(), key=lambda pair: pair[0].name))
        return replace(self, sizes=sizes, own_answers=self.own_answers.with_feature(own, probabilities))

    def held_by_all(self, specs: Sequence[FeatureSpec], chips: np.ndarray) -> list[FeatureSpec]:
        holders = dict.fromkeys(specs, 0)
        for block in self._feature_blocks(specs, chips):
            for spec in specs:
                holders[spec] += int(block.has([spec]).sum())
        return [spec for spec in specs if holders[spec] == len(chips)]

    def blocks(self, specs: Sequence[FeatureSpec], chips: np.ndarray) -> Blocks:
        def read() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for block in self._feature_blocks(specs, chips):
                yield np.searchsorted(chips, block.chips), block.joined(specs)

        return read

    def scaling(self, specs: Sequence[FeatureSpec], chips: np.ndarray) -> Scaling:
        groups = [ColumnGroup(self.sizes[spec], holds_probabilities=spec.kind == "answers") for spec in specs]
        return Scaling.of(self.blocks(specs, chips), groups)

    def outputs(self, head: LinearHead, specs: Sequence[FeatureSpec]) -> np.ndarray:
        """For every labelled chip. One that lacks the features counts as average."""
        outputs = np.tile(head.bias, (len(self.chips), 1))
        for rows, x in self.blocks(specs, self.chips)():
            outputs[rows] = head.outputs(x)
        return outputs

    def _feature_blocks(self, specs: Sequence[FeatureSpec], chips: np.ndarray) -> Iterator[FeatureBlock]:
        stored = {spec: self.sizes[spec] for spec in specs if not spec.is_supplied_by_the_head}
        for block in self.store.blocks(stored, chips):
            own = self.own_answers.rows(np.searchsorted(self.chips, block.chips))
            yield FeatureBlock(block.chips, {**block.matrices, **own.matrices})
