"""Questions, and what is asked about one chip, as the pages' scripts read them."""

import math
from collections.abc import Mapping
from typing import Any

from eojev.labelling.cards import Json
from eojev.tasks.options import spoken_names
from eojev.tasks.questions import TaskQuestion

ANSWER_FIELDS = ("value", "low", "high", "calibration")


def question_json(name: str, question: TaskQuestion) -> Json:
    notes = [None] * len(question.keys) if question.type == "score" else question.descriptions
    options = zip(question.keys, spoken_names(question), notes, strict=True)
    number = None
    if quantity := question.number:
        limits = [limit if math.isfinite(limit) else None for limit in (quantity.floor, quantity.ceiling)]
        number = {"unit": quantity.unit, "limits": limits, "limitsInWords": quantity.describe_limits()}
    return {
        "name": name,
        "type": question.kind,
        "instructions": question.instructions or name,
        "options": [{"key": key, "name": spoken, "note": note} for key, spoken, note in options],
        "number": number,
    }


def answer_json(row: Mapping[str, Any]) -> Json | None:
    if row["answer"] is None:
        return None
    probabilities = [round(probability, 3) for probability in row["probabilities"]]
    return {"key": row["answer"], "probabilities": probabilities} | {field: row[field] for field in ANSWER_FIELDS}
