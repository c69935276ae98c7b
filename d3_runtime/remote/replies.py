"""What a server has replied, which is checked before it is believed."""

import math
from typing import Any

import httpx
import numpy as np

from d3_runtime.protocol.answer import distribution
from d3_runtime.protocol.questions import Question

ROUNDING = 0.005  # of each probability, by a server that keeps two decimals
SMALLEST_PROBABILITY = 1e-300


def probabilities_in(question: Question, answer: Any) -> np.ndarray:
    """In the question's order, and summing to one again if the server rounded them."""
    try:
        by_key = distribution(answer) if answer["type"] == question.type else {}
    except (KeyError, TypeError):
        raise ValueError("it is missing or malformed") from None
    if set(by_key) != set(question.keys):
        raise ValueError("its type or its options are not those that were asked")
    values = [by_key[key] for key in question.keys]
    if not all(type(p) in (int, float) and 0 <= p <= 1 for p in values) or not any(values):
        raise ValueError("its probabilities are all zero, or not numbers from 0 to 1")
    if not math.isclose(sum(values), 1, abs_tol=min(0.5, ROUNDING * len(values) + 1e-9)):
        raise ValueError(f"its probabilities sum to {sum(values):.3g}")
    if question.type == "choice" and by_key.get(str(answer.get("choice")), -1) < max(values):
        raise ValueError("its choice is not its most probable option")
    probabilities = np.maximum(values, SMALLEST_PROBABILITY)
    if question.type == "choice" and values.count(max(values)) > 1:  # Rounding made a tie that the server had decided.
        probabilities[question.keys.index(answer["choice"])] *= 1 + 1e-12
    return probabilities / probabilities.sum()


def reason_in(reply: httpx.Response) -> str:
    """The status of a refusal, with its message in the System One form or in FastAPI's."""
    try:
        detail = reply.json()["detail"]
        text = detail["message"] if isinstance(detail, dict) else "; ".join(each["msg"] for each in detail)
    except (ValueError, KeyError, TypeError):
        text = reply.reason_phrase
    return f"{reply.status_code} {text}"[:500]
