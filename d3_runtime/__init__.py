"""The decision engine: typed questions in, a probability for every allowed answer out.

Importing this package does not import torch; `load` does.
"""

from d3_runtime.loading import connect, import_server, load, register
from d3_runtime.protocol.answer import Response, distribution, make_answer, top_option
from d3_runtime.protocol.chunks import chunks_under
from d3_runtime.protocol.errors import (
    AnswerError,
    CheckpointError,
    DecisionError,
    DownloadError,
    ImageError,
    NotEightBitError,
    RequestError,
    ServerError,
    explain,
    unknown_name,
)
from d3_runtime.protocol.fetch import content_digest, fetch_bytes, without_secrets
from d3_runtime.protocol.images import MAX_PIXELS, ImageReader, check_image_size, read_image, read_images
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.protocol.request import MAX_OPTIONS, Question, Request, parse_questions, parse_request, render_value

__all__ = [
    "MAX_OPTIONS",
    "MAX_PIXELS",
    "AnswerError",
    "CheckpointError",
    "DecisionError",
    "DecisionModel",
    "DownloadError",
    "ImageError",
    "ImageReader",
    "NotEightBitError",
    "Question",
    "Request",
    "RequestError",
    "Response",
    "ServerError",
    "check_image_size",
    "chunks_under",
    "connect",
    "content_digest",
    "distribution",
    "explain",
    "fetch_bytes",
    "import_server",
    "load",
    "make_answer",
    "parse_questions",
    "parse_request",
    "read_image",
    "read_images",
    "register",
    "render_value",
    "top_option",
    "unknown_name",
    "without_secrets",
]
