"""What a model should answer for a label, and what it costs not to."""

import math
import re
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from eojev.tasks.questions import TaskQuestion
from eojev.training.recipe import RANKED_WEIGHT

COUNT_OPTION = re.compile(
    r"(?P<more_than>more than )?(?P<low>\d+)(( to | ?- ?)(?P<high>\d+)|(?P<or_more> or more|\+))?"
)


def count_ranges(question: TaskQuestion) -> np.ndarray | None:
    """[options, 2], if the options are rising counts such as `7`, `3 to 5`, `more than 5` and `21 or more`."""
    if question.type != "choice":
        return None
    ranges: list[tuple[float, float]] = []
    for text in question.keys:
        match = COUNT_OPTION.fullmatch(text.strip().lower())
        if not match:
            return None
        low = int(match["low"])
        if match["more_than"]:
            ranges.append((low + 1, math.inf))
        elif match["or_more"]:
            ranges.append((low, math.inf))
        else:
            ranges.append((low, int(match["high"] or low)))
    # Counts leave no gaps, and plain digits may be class codes unless the question says otherwise.
    asks_count = question.number or re.search(r"how many|number of|\bcount", question.instructions, re.IGNORECASE)
    if all(map(str.isdecimal, question.keys)) and not asks_count:
        return None
    adjoin = all(after[0] == before[1] + 1 for before, after in pairwise(ranges))
    return np.array(ranges, float) if len(ranges) > 2 and adjoin else None


def is_ordered(question: TaskQuestion) -> bool:
    return question.type == "score" or question.number is not None or count_ranges(question) is not None


def option_of_label(question: TaskQuestion, label: str) -> int:
    if question.number:
        return int(question.number.option_of(np.array(float(label))))
    return question.keys.index(label)


def target_for(question: TaskQuestion, label: str) -> np.ndarray:
    """A distribution over the options. Where they are ordered, a near miss gets some of it."""
    places = np.arange(len(question.keys))
    true = option_of_label(question, label)
    has_edges = question.number is not None and not question.number.is_count
    ranges = None if has_edges else count_ranges(question)
    if ranges is not None:
        low, high = ranges[true]
        middle = low if high == math.inf else (low + high) / 2
        count = float(label) if question.number else middle
        exponents = -10 * (np.clip(count, *ranges.T) - count) ** 2 / (count + 1)
    elif is_ordered(question):
        exponents = -2.0 * (places - true) ** 2
    else:
        return (places == true).astype(float)
    weights = np.exp(exponents - exponents.max())
    return weights / weights.sum()


def loss_of(logits: Tensor, target: Tensor, ordered: bool) -> Tensor:
    """KL divergence from the target and, for ordered options, a share of the ranked probability score."""
    log_probabilities = logits.float().log_softmax(-1)
    loss = torch.nn.functional.kl_div(log_probabilities, target, reduction="sum")
    if ordered:
        loss = loss + RANKED_WEIGHT * (log_probabilities.exp() - target).cumsum(-1)[:-1].square().mean()
    return loss
