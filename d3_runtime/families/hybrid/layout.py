"""How prompts lie on the token axis, and the three operations that must know.

Everything else in a layer treats each token alone, so it runs on any layout unchanged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from d3_runtime.kernels import Kernels, Segments
from d3_runtime.kernels.transfer import upload


@dataclass(frozen=True)
class Flat:
    """Whole prompts, end to end."""

    prompts: Segments
    causal: bool

    def convolve(self, kernels: Kernels, x: Tensor, weight: Tensor) -> Tensor:
        return kernels.causal_conv(x, weight, self.prompts)

    def recur(self, kernels: Kernels, per_token: Sequence[Tensor], per_head: Sequence[Tensor]) -> Tensor:
        return kernels.delta_rule(*per_token, *per_head, self.prompts, None, False)[0]

    def attend(self, kernels: Kernels, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return kernels.attention(q, k, v, self.prompts, self.prompts, self.causal)

    def whole_prompts(self, x: Tensor) -> Tensor:
        return x


@dataclass(frozen=True)
class Forked:
    """Each request's common prefix once (the trunks), then what is left of each of its prompts (the branches).

    Only causal operations can run on it: a trunk never sees its branches.
    """

    trunks: Segments
    branches: Segments
    parents: Tensor  # [branches]: the trunk that each one continues
    segments: Segments  # trunks, then branches
    prompt_rows: Tensor  # the rows that spell out every prompt in full
    history: "Context"  # each segment after all of its trunk
    recent: "Context"  # each segment after as much of its trunk as the convolution reaches

    @classmethod
    def of(cls, families: Sequence[tuple[int, Sequence[int]]], reach: int, device: torch.device) -> "Forked":
        """`families` holds, for each request, its trunk's length and its branches' lengths (none for one prompt)."""
        trunks = [length for length, _ in families]
        branches = [length for _, lengths in families for length in lengths]
        parents = [index for index, (_, lengths) in enumerate(families) for _ in lengths]
        lengths = trunks + branches
        rows = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
        pasts = [rows[0][:0]] * len(trunks) + [rows[parent] for parent in parents]
        branch_rows = iter(rows[len(trunks) :])
        prompt_rows = [
            part
            for trunk_rows, (_, family) in zip(rows, families, strict=False)
            for branch in [next(branch_rows) for _ in family] or [trunk_rows[:0]]
            for part in (trunk_rows, branch)
        ]
        return cls(
            trunks=Segments.of(trunks, device),
            branches=Segments.of(branches, device),
            parents=upload(torch.tensor(parents), device),
            segments=Segments.of(lengths, device),
            prompt_rows=_index(prompt_rows, device),
            history=Context.of(pasts, rows, device),
            recent=Context.of([past[max(0, len(past) - reach) :] for past in pasts], rows, device),
        )

    def convolve(self, kernels: Kernels, x: Tensor, weight: Tensor) -> Tensor:
        # Copying a few inputs in front of each branch works with every kernel; passing a state does not.
        return kernels.causal_conv(x[self.recent.rows], weight, self.recent.segments)[self.recent.own]

    def recur(self, kernels: Kernels, per_token: Sequence[Tensor], per_head: Sequence[Tensor]) -> Tensor:
        split = self.trunks.total
        trunks, states = kernels.delta_rule(*(x[:split] for x in per_token), *per_head, self.trunks, None, True)
        assert states is not None
        inherited = states[self.parents]
        branches, _ = kernels.delta_rule(*(x[split:] for x in per_token), *per_head, self.branches, inherited, False)
        return torch.cat([trunks, branches])

    def attend(self, kernels: Kernels, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        rows = self.history.rows
        return kernels.attention(q, k[rows], v[rows], self.segments, self.history.segments, True)

    def whole_prompts(self, x: Tensor) -> Tensor:
        return x[self.prompt_rows]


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
        return cls(_index(gathered, device), Segments.of(lengths, device), _index(own_places, device))


Layout = Flat | Forked


def _index(parts: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return upload(torch.from_numpy(np.concatenate(parts)), device)
