"""Whether several runs are alike enough to teach one head."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from eojev.core.differences import changes, indented
from eojev.core.errors import InputError
from eojev.overlays.binding import Binding
from eojev.overlays.view import RunView
from eojev.store.identity import encoder_changes, model_changes
from eojev.store.manifest import feature_changes


class _Run(NamedTuple):
    view: RunView
    binding: Binding  # of a head that is taught on it alone

    def misfits(self, other: "_Run") -> list[str]:
        run = other.view.manifest
        return list(self.binding.trusting_pictures_for(run).differences(run))


def refuse_unlike_runs(views: Sequence[RunView]) -> None:
    runs = [_Run(view, Binding.of(view.manifest, view.table, view.questions)) for view in views]
    for (at, one), (other_at, other) in combinations(enumerate(runs, 1), 2):
        if differences := indented(_differences(one, other)):
            raise InputError(f"one head cannot learn from both run {at} and run {other_at}:{differences}")


def _differences(first: _Run, other: _Run) -> Iterator[str]:
    one, two = first.view.manifest, other.view.manifest
    yield from changes("the questions", ", ".join(sorted(one.questions)), ", ".join(sorted(two.questions)))
    # One way round is enough, since a run of several renderings or sizes may hold those of the other.
    if other.misfits(first):
        yield from first.misfits(other)
    yield from encoder_changes(one.encoder, two.encoder)
    stored = (first.view.parts.features.sizes, other.view.parts.features.sizes)
    of_networks = [{spec for spec in own if spec.is_from_a_network} for own in stored]
    if any(of_networks) and not set.intersection(*of_networks):
        yield from model_changes(one.model, two.model)
        yield from feature_changes(*of_networks)
        yield "they share no features of a model or an encoder; run both with the same --model, --encoder and --fast"
