"""The decision engine: typed questions in, a probability for every allowed answer out.

Importing this package does not import torch; `load` does.
"""

import lazy_loader

from d3_runtime.loading import connect, load, load_encoder, register
from d3_runtime.protocol.allocator import keep_freed_memory, release_freed_memory
from d3_runtime.protocol.answer import Answer, Logits, Response, distribution, make_answer, top_option
from d3_runtime.protocol.arithmetic import Arithmetic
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
from d3_runtime.protocol.features import FEATURE_TAPS, Tap
from d3_runtime.protocol.fetch import content_digest, fetch_bytes, remote_revision
from d3_runtime.protocol.images import MAX_PIXELS, ImageReader, Picture, check_image_size, read_image, read_images
from d3_runtime.protocol.interfaces import DecisionModel, ImageEncoder, TextEncoder, Trainable
from d3_runtime.protocol.questions import MAX_OPTIONS, Question, parse_questions
from d3_runtime.protocol.request import Request, parse_request
from d3_runtime.protocol.secrets import keep_secrets_out_of, without_secrets
from d3_runtime.protocol.stopping import IsWanted, stop_if_unwanted
from d3_runtime.protocol.values import render_value
from d3_runtime.server import import_server
from d3_runtime.server.preparing import MOST_REQUEST_PIXELS, Prepared, Undecoded

__all__ = [
    "FEATURE_TAPS",
    "MAX_OPTIONS",
    "MAX_PIXELS",
    "MOST_REQUEST_PIXELS",
    "Answer",
    "AnswerError",
    "Arithmetic",
    "CheckpointError",
    "DecisionError",
    "DecisionModel",
    "DownloadError",
    "ImageEncoder",
    "ImageError",
    "ImageReader",
    "IsWanted",
    "Logits",
    "NotEightBitError",
    "Picture",
    "Prepared",
    "Question",
    "Request",
    "RequestError",
    "Response",
    "ServerError",
    "Tap",
    "TextEncoder",
    "Trainable",
    "Undecoded",
    "check_image_size",
    "chunks_under",
    "connect",
    "content_digest",
    "distribution",
    "explain",
    "fetch_bytes",
    "import_server",
    "keep_freed_memory",
    "keep_secrets_out_of",
    "load",
    "load_encoder",
    "make_answer",
    "parse_questions",
    "parse_request",
    "read_image",
    "read_images",
    "register",
    "release_freed_memory",
    "remote_revision",
    "render_value",
    "stop_if_unwanted",
    "top_option",
    "unknown_name",
    "without_secrets",
]

# The format's authors have a module of this name, so their scripts' `from d3_runtime import D3` lands here.
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs={"hf.model": ["D3"]})
