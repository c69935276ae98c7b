"""Questions about single pictures."""

import functools
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import eojev
from benchmarks.processes import Measured, command
from benchmarks.serving import as_body, served
from benchmarks.table.inputs import CLASSES, COVER, TASK, Inputs
from benchmarks.table.timing import Rival, Row, cold_rival, seconds_of, warm, warm_rival

SMALL_MODEL, QUICK_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct", "google/siglip2-base-patch16-224"
ENCODER = "facebook/dinov2-small"
PEER_BATCH = 8
PICTURES = {"tiny": 256, "small": 6, "quick": 48, "head": 256}  # of the large input


def pictures_for(model: str, inputs: Inputs) -> list[Path]:
    return inputs.pictures(inputs.pick(1, PICTURES[model]))


def requests_of(pictures: list[Path]) -> list[dict]:
    return [TASK | {"images": [str(picture)]} for picture in pictures]


def options_of(model: str, inputs: Inputs) -> dict[str, str]:
    if model == "head":
        small = replace(inputs, is_large=False)
        return {"head": str(small.head), "policy": str(small.policy)}
    return {"name": str(inputs.tiny) if model == "tiny" else model}


@functools.cache
def loaded(**options: str):
    return eojev.load(**options)


def unprepared(model: str, inputs: Inputs):
    """With no picture in its cache. It keeps what it knows of the questions."""
    own = loaded(**options_of(model, inputs))
    if hasattr(own, "forget_pictures"):
        own.forget_pictures()
    return own


def in_python(model: str, inputs: Inputs):
    """`decide`"""
    return functools.partial(unprepared(model, inputs).decide, requests_of(pictures_for(model, inputs)))


def in_the_pipeline(model: str, inputs: Inputs):
    import transformers

    eojev.register()
    pipeline = transformers.pipeline("decision", model=unprepared(model, inputs))
    return functools.partial(pipeline, requests_of(pictures_for(model, inputs)))


def through_the_server(model: str, inputs: Inputs) -> Measured:
    options = {"model" if name == "name" else name: value for name, value in options_of(model, inputs).items()}
    bodies = [as_body(TASK, picture.read_bytes()) for picture in pictures_for(model, inputs)]
    first = as_body(TASK, inputs.pictures(2)[-1].read_bytes())
    with served(*(f"--{name}={value}" for name, value in options.items())) as server:
        server.post_all([first])
        return Measured(None, seconds_of(functools.partial(server.post_all, bodies)), server.peak_mib)


@functools.cache
def stock_pipeline(task: str, model: str):
    import sys

    sys.modules["fla"] = None  # transformers would call its GPU kernels on a CPU.
    import transformers

    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    dtype = "bfloat16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "float32"
    if model != SMALL_MODEL:
        return transformers.pipeline(task, model=model, device="cpu", dtype=dtype)
    # With its default, that pipeline fails on this model's processor.
    settings = transformers.DecisionConfig(sanitize_control_tokens=False)
    pipeline = transformers.pipeline(task, model=model, device="cpu", dtype=dtype, decision_config=settings)
    pipeline.processor.image_processor.do_image_splitting = False
    return pipeline


def _stock_decisions(model: str, pictures: list[Path]):
    pipeline = stock_pipeline("decision", model)
    questions = {"cover": COVER | {"criteria": dict.fromkeys(CLASSES)}}

    def decide() -> None:
        from PIL import Image

        for picture in pictures:
            assets = {"<image>": Image.open(picture).convert("RGB")}
            pipeline({"state": f"<image>{TASK['state']}", "questions": questions, "assets": assets})

    return decide


def stock_tiny(inputs: Inputs):
    """transformers' pipeline"""
    return _stock_decisions(str(inputs.tiny), pictures_for("tiny", inputs))


def stock_small(inputs: Inputs):
    """transformers' pipeline"""
    return _stock_decisions(SMALL_MODEL, pictures_for("small", inputs))


def stock_quick(inputs: Inputs):
    """transformers' pipeline"""
    pipeline = stock_pipeline("zero-shot-image-classification", QUICK_MODEL)
    return functools.partial(pipeline, list(map(str, pictures_for("quick", inputs))), candidate_labels=CLASSES)


def stock_head(inputs: Inputs):
    """transformers' features"""
    pipeline = stock_pipeline("image-feature-extraction", ENCODER)
    files = list(map(str, pictures_for("head", inputs)))
    return functools.partial(pipeline, files, batch_size=PEER_BATCH, return_tensors=True)


PEERS = {"tiny": stock_tiny, "small": stock_small, "quick": stock_quick, "head": stock_head}


def rows(model: str, inputs: Inputs) -> Iterator[Row]:
    pictures, options = pictures_for(model, inputs), options_of(model, inputs)
    pictures_for(model, replace(inputs, is_large=False))
    size = f"{len(pictures)} pictures" if inputs.is_large else "1 picture"
    peer = warm_rival(PEERS[model], inputs)
    python = warm(functools.partial(in_python, model), inputs)
    yield Row(size, "Python", python, peer)
    yield Row(size, "pipeline", warm(functools.partial(in_the_pipeline, model), inputs), peer)
    yield Row(size, "server", through_the_server(model, inputs), Rival("`decide`", python.seconds))
    if "name" in options and not inputs.is_large:
        asked = command("ask", *pictures, "--task", inputs.task, "--model", options["name"])
        yield Row(size, "command", asked, cold_rival(PEERS[model], inputs))


FEATURES = {f"ask-{model}": functools.partial(rows, model) for model in PEERS}
