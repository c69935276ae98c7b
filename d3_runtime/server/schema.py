"""The shapes that the OpenAPI pages show. The engine's own parser does the checking."""

from typing import Any, Literal

from pydantic import BaseModel, Field

EXAMPLE = {"state": "Aerial photo.", "questions": {"road": {"type": "noul", "instructions": "Is there a road?"}}}
_QUESTION = {
    "type": "object",
    "required": ["type"],
    "properties": {
        "type": {"enum": ["choice", "noul", "score"]},
        "instructions": {"description": "Text, or any JSON value."},
        "criteria": {"description": "A choice's options, a score's levels, or the two sides of a noul."},
    },
}
_REQUEST = {
    "type": "object",
    "required": ["questions"],
    "properties": {
        "state": {"description": "Text, or any JSON value."},
        "questions": {"type": "object", "additionalProperties": _QUESTION},
        "images": {"type": "array", "items": {"type": "string"}, "description": "Data URLs or base64."},
        "assets": {"type": "object", "description": "Images by placeholder, each with data_base64 or a part."},
        "long_context": {"type": "boolean", "description": "Allow prompts as long as the checkpoint does."},
        "x_permutation_average": {"type": "boolean", "description": "Also ask each choice in reverse, and average."},
        "model": {"type": "string", "description": "Any name: the server has one model."},
    },
}
_MULTIPART = {"type": "object", "properties": {"request": _REQUEST}, "additionalProperties": {"format": "binary"}}
REQUEST_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": _REQUEST, "example": EXAMPLE},
        "multipart/form-data": {"schema": _MULTIPART},
    },
}


class Answer(BaseModel):
    type: Literal["choice", "noul", "score"]
    choice: str | None = None
    noul: float | None = Field(None, description="The probability of yes.")
    score: float | None = Field(None, description="The expected level.")
    probabilities: dict[str, float] | None = None
    confidence: float | None = None
    legend: dict[str, Any] | None = None
    x_accepted: bool | None = Field(None, description="Only where the server's policy covers the question.")
    x_review_reason: str | None = Field(None, description="Why the server's policy does not accept it.")
    x_guarantee: str | None = Field(None, description="What stands behind an accepted answer.")
    x_answered_by: str | None = Field(None, description="Only where the server's head gave it.")


class SystemOneResponse(BaseModel):
    model: str
    answers: dict[str, Answer]
    usage: dict[str, int]
