"""The prompts of many requests as the inputs of one forward pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from d3_runtime.families.hybrid.config import DecisionConfig, TextConfig
from d3_runtime.families.hybrid.layout import Family, Flat, Forked, Layout, row_index, rows_of_prompts
from d3_runtime.families.hybrid.prompt import Prompt, Span
from d3_runtime.families.hybrid.rotary import text_angles
from d3_runtime.kernels.transfer import upload
from d3_runtime.protocol.chunks import chunks_under
from d3_runtime.protocol.images import Picture


@dataclass(frozen=True)
class Pack:
    words: Tensor  # the distinct ids of the text, on the host
    pictures: list[Picture]  # in the order of their tokens
    sources: Tensor  # [rows]: where each row is among the embeddings of `words`, followed by those of `pictures`
    angles: Tensor  # [rows, pairs]
    layout: Layout  # of those rows
    # Where the state sees the question, the prompts part ways at the first attention layer. They go on in these
    # groups: the rows to copy out, and their new layout.
    unshared: list[tuple[Tensor, Flat]]


@dataclass(frozen=True)
class Packer:
    image_id: int
    decision: DecisionConfig
    text: TextConfig

    def pack(self, prompts: Sequence[Prompt], device: torch.device, most_tokens: float = math.inf) -> Pack:
        """`most_tokens` is the size of a group of unshared prompts."""
        by_request = groupby(prompts, key=lambda prompt: prompt.opening)
        forks = [_fork(list(family), self.image_id) for _, family in by_request]
        spans = [trunk for trunk, _ in forks] + [branch for _, branches in forks for branch in branches]
        families = [Family(len(trunk.ids), [len(branch.ids) for branch in branches]) for trunk, branches in forks]
        words, sources = self._sources(np.concatenate([span.ids for span in spans]))
        positions = np.concatenate([span.positions for span in spans], axis=1)
        layout = self._layout(families, device)
        parts_ways = isinstance(layout, Forked) and self.decision.state_sees_question
        groups = chunks_under(most_tokens, rows_of_prompts(families), len) if parts_ways else ()
        return Pack(
            words=torch.from_numpy(words),
            pictures=[picture for span in spans for picture in span.pictures],
            sources=upload(torch.from_numpy(sources), device),
            angles=upload(text_angles(torch.from_numpy(positions), self.text), device),
            layout=layout,
            unshared=[(row_index(group, device), Flat.of(list(map(len, group)), False, device)) for group in groups],
        )

    def _sources(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_image = ids == self.image_id
        words, word_of_token = np.unique(ids[~is_image], return_inverse=True)
        sources = len(words) + np.cumsum(is_image) - 1
        sources[~is_image] = word_of_token
        return words, sources

    def _layout(self, families: Sequence[Family], device: torch.device) -> Layout:
        causal = self.decision.attention_mode == "causal"
        if any(family.branches for family in families):
            return Forked.of(families, causal, self.text.delta.taps - 1, device)
        return Flat.of([family.trunk for family in families], causal, device)


def _fork(family: Sequence[Prompt], image_id: int) -> tuple[Span, list[Span]]:
    """The trunk and the branches of one request's prompts."""
    first, opening = family[0], family[0].opening
    if opening.state_block is None and len(family) == 1:
        return Span(first.ids(), first.positions(), opening.span.pictures + first.rest.pictures), []
    cut = opening.state_block or len(opening) + _common_start([prompt.rest.ids for prompt in family], image_id)
    trunk = Span(first.ids()[:cut], first.positions()[:, :cut], opening.span.pictures)
    return trunk, [Span(prompt.ids()[cut:], prompt.positions()[:, cut:], prompt.rest.pictures) for prompt in family]


def _common_start(rests: Sequence[np.ndarray], image_id: int) -> int:
    """It ends at any image, since different images have the same id. Equal prompts keep one token each as a branch."""
    shortest = min(map(len, rests))
    columns = np.stack([rest[:shortest] for rest in rests])
    ends_here = (columns != columns[0]).any(axis=0) | (columns[0] == image_id)
    ends_here[-1] = True
    return int(ends_here.argmax())
