"""The prompts of many requests as the inputs of one forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from d3_runtime.families.hybrid.layout import Flat, Forked, Layout
from d3_runtime.families.hybrid.prompt import Prompt
from d3_runtime.kernels import Segments
from d3_runtime.kernels.transfer import upload
from d3_runtime.protocol.images import Picture


@dataclass(frozen=True)
class Pack:
    ids: Tensor  # [rows]
    positions: Tensor  # [3, rows]
    pictures: list[Picture]
    image_rows: Tensor  # the rows that the pictures' embeddings fill, in order
    layout: Layout  # of those rows
    flat: Flat  # the same prompts once nothing is shared
    last_tokens: Segments  # one query for each prompt


def pack(prompts: Sequence[Prompt], image_id: int, causal: bool, conv_width: int, device: torch.device) -> Pack:
    families = [list(family) for _, family in groupby(prompts, key=lambda prompt: prompt.opening)]
    # A piece is a prompt and the span of it that goes on the token axis.
    trunks = [(family[0], slice(0, _shared_length(family))) for family in families]
    branches = [
        [(prompt, slice(shared.stop, len(prompt))) for prompt in family if len(family) > 1]
        for family, (_, shared) in zip(families, trunks, strict=True)
    ]
    pieces = trunks + [piece for family in branches for piece in family]
    ids = np.concatenate([prompt.ids()[span] for prompt, span in pieces])
    positions = np.concatenate([prompt.positions()[:, span] for prompt, span in pieces], axis=1)
    flat = Flat(Segments.of(map(len, prompts), device), causal)
    lengths = [
        (shared.stop, [span.stop - span.start for _, span in family])
        for (_, shared), family in zip(trunks, branches, strict=True)
    ]
    return Pack(
        ids=upload(torch.from_numpy(ids), device),
        positions=upload(torch.from_numpy(positions), device),
        pictures=[picture for family in families for picture in family[0].opening.pictures],
        image_rows=upload(torch.from_numpy(np.flatnonzero(ids == image_id)), device),
        layout=Forked.of(lengths, conv_width - 1, device) if any(branches) else flat,
        flat=flat,
        last_tokens=Segments.of([1] * len(prompts), device),
    )


def _shared_length(family: Sequence[Prompt]) -> int:
    """Tokens common to all prompts. Found on ids, since a token can span the end of the common text."""
    if len(family) == 1:
        return len(family[0])
    # What the first and last in sorted order share, all share. Equal prompts keep one token each as a branch.
    rests = [prompt.rest for prompt in family]
    first, last = min(rests), max(rests)
    differences = (index for index, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return len(family[0].opening.ids) + next(differences, len(first) - 1)
