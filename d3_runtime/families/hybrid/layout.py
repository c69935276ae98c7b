"""How prompts lie on the token axis, and the three operations that must know.

Everything else in a layer treats each token alone, so it runs on any layout unchanged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from d3_runtime.kernels.segments import Segments
from d3_runtime.kernels.selection import Kernels
from d3_runtime.kernels.transfer import upload


@dataclass(frozen=True)
class Endings:
    """What the last layer needs, which computes only each prompt's last token in full."""

    rows: Tensor  # of those tokens
    queries: Segments  # one for each prompt
    keys: Segments  # whole prompts

    @classmethod
    def of(cls, prompts: Sequence[np.ndarray], device: torch.device) -> "Endings":
        """`prompts` holds the rows that spell out each."""
        rows = row_index([prompt[-1:] for prompt in prompts], device)
        return cls(rows, Segments.of([1] * len(prompts), device), Segments.of(map(len, prompts), device))


@dataclass(frozen=True)
class Flat:
    """Whole prompts, end to end."""

    prompts: Segments
    causal: bool
    endings: Endings

    @classmethod
    def of(cls, lengths: Sequence[int], causal: bool, device: torch.device) -> "Flat":
        endings = Endings.of(_consecutive(lengths), device)
        return cls(endings.keys, causal, endings)

    def convolve(self, kernels: Kernels, x: Tensor, weight: Tensor, widths: Sequence[int]) -> Sequence[Tensor]:
        return kernels.causal_conv(x, weight, self.prompts, widths)

    def recur(self, kernels: Kernels, per_token: Sequence[Tensor], per_head: Sequence[Tensor]) -> Tensor:
        return kernels.delta_rule(*per_token, *per_head, self.prompts, None, False)[0]

    def attend(self, kernels: Kernels, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return kernels.attention(q, k, v, self.prompts, self.prompts, self.causal)

    def whole_prompts(self, x: Tensor) -> Tensor:
        return x


class Family(NamedTuple):
    """The lengths of one request's trunk and branches. A prompt that is all trunk has no branch."""

    trunk: int
    branches: Sequence[int]


@dataclass(frozen=True)
class Forked:
    """Each request's common prefix once (the trunks), then what is left of each of its prompts (the branches).

    A trunk never sees its branches. A branch sees its trunk and, unless `causal`, all of itself.
    """

    trunks: Segments
    branches: Segments
    parents: Tensor  # [branches]: the trunk that each one continues
    segments: Segments  # trunks, then branches
    causal: bool
    prompt_rows: Tensor  # the rows that spell out every prompt in full
    endings: Endings
    history: "Context"  # each segment after all of its trunk
    recent: "Context"  # each segment after as much of its trunk as the convolution reaches

    @classmethod
    def of(cls, families: Sequence[Family], causal: bool, reach: int, device: torch.device) -> "Forked":
        trunks = [family.trunk for family in families]
        branches = [length for family in families for length in family.branches]
        parents = [index for index, family in enumerate(families) for _ in family.branches]
        lengths = trunks + branches
        rows = _consecutive(lengths)
        pasts = [rows[0][:0]] * len(trunks) + [rows[parent] for parent in parents]
        prompts = rows_of_prompts(families)
        return cls(
            trunks=Segments.of(trunks, device),
            branches=Segments.of(branches, device),
            parents=upload(torch.tensor(parents), device),
            segments=Segments.of(lengths, device),
            causal=causal,
            prompt_rows=row_index(prompts, device),
            endings=Endings.of(prompts, device),
            history=Context.of(pasts, rows, device),
            recent=Context.of([past[max(0, len(past) - reach) :] for past in pasts], rows, device),
        )

    def convolve(self, kernels: Kernels, x: Tensor, weight: Tensor, widths: Sequence[int]) -> Sequence[Tensor]:
        # Copying a few inputs in front of each branch works with every kernel; passing a state does not.
        parts = kernels.causal_conv(take(x, self.recent.rows), weight, self.recent.segments, widths)
        return [take(part, self.recent.own) for part in parts]

    def recur(self, kernels: Kernels, per_token: Sequence[Tensor], per_head: Sequence[Tensor]) -> Tensor:
        split = self.trunks.total
        trunks, states = kernels.delta_rule(*(x[:split] for x in per_token), *per_head, self.trunks, None, True)
        assert states is not None
        inherited = take(states, self.parents)
        branches, _ = kernels.delta_rule(*(x[split:] for x in per_token), *per_head, self.branches, inherited, False)
        return torch.cat([trunks, branches])

    def attend(self, kernels: Kernels, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        rows = self.history.rows
        return kernels.attention(q, take(k, rows), take(v, rows), self.segments, self.history.segments, self.causal)

    def whole_prompts(self, x: Tensor) -> Tensor:
        return take(x, self.prompt_rows)


@dataclass(frozen=True)
class Context:
    """A gather that puts some earlier rows in front of each segment."""

    rows: Tensor
    segments: Segments
    own: Tensor  # where the segments' own rows ended up

    @classmethod
    def of(cls, pasts: Sequence[np.ndarray], rows: Sequence[np.ndarray], device: torch.device) -> "Context":
        pairs = list(zip(pasts, rows, strict=True))
        lengths = [len(past) + len(own) for past, own in pairs]
        own_places = [np.arange(end - len(own), end) for end, own in zip(np.cumsum(lengths), rows, strict=True)]
        gathered = [part for pair in pairs for part in pair]
        return cls(row_index(gathered, device), Segments.of(lengths, device), row_index(own_places, device))


Layout = Flat | Forked


def rows_of_prompts(families: Sequence[Family]) -> list[np.ndarray]:
    """For each prompt, the rows of a `Forked` layout that spell it out."""
    trunks = [family.trunk for family in families]
    rows = _consecutive(trunks + [length for family in families for length in family.branches])
    branch_rows = iter(rows[len(trunks) :])
    prompts = []
    for trunk_rows, family in zip(rows, families, strict=False):
        prompts += [np.concatenate([trunk_rows, next(branch_rows)]) for _ in family.branches] or [trunk_rows]
    return prompts


def take(x: Tensor, rows: Tensor) -> Tensor:
    """`x[rows]`, but copying whole rows. Indexing goes element by element."""
    return x.index_select(0, rows)


def row_index(parts: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return upload(torch.from_numpy(np.concatenate(parts)), device)


def _consecutive(lengths: Sequence[int]) -> list[np.ndarray]:
    return np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
