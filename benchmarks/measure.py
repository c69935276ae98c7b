"""What the speed benchmarks share: inputs, timing and the arithmetic floor."""

import contextlib
import itertools
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

import eojev
from d3_runtime.families.hybrid.model import HybridModel
from d3_runtime.kernels.cpu import products
from d3_runtime.kernels.selection import select_linear
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.request import parse_request
from tests.support import card

NOULS = ["Is there water?", "Is there a road?", "Is there a building?", "Is there a tree?", "Is there a ship?"]
QUESTIONS = card.QUESTIONS | {f"noul{n}": {"type": "noul", "instructions": text} for n, text in enumerate(NOULS)}
_seeds = itertools.count()


def requests(side: int, questions: int) -> Iterator[dict[str, Any]]:
    """The card's questions, then five nouls. Every image is new, so that no cache can help."""
    pixels = np.array(Image.open(eojev.sample()).resize((side, side)))
    asked = dict(itertools.islice(QUESTIONS.items(), questions))
    for seed in _seeds:
        pixels[0] = np.random.default_rng(seed).integers(0, 256, (side, 3))
        yield {"state": card.STATE, "images": [Image.fromarray(pixels.copy())], "questions": asked}


def median_seconds(rivals: dict[str, Callable[[Any], Any]], inputs: Iterator[Any], repeats: int) -> dict[str, float]:
    """Rivals take turns, so that a busy moment on the machine hits them alike. The first turn is a warm-up."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _, (name, call) in itertools.product(range(repeats + 1), rivals.items()):
        argument = next(inputs)
        start = time.perf_counter()
        call(argument)
        times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def matrix_rate(placement: Placement, size: int) -> float:
    """The best FLOP/s of one large square product, with the kernel and the layout that the engine uses."""
    x, weight = torch.randn(2, size, size, dtype=placement.dtype, device=placement.device)
    product = select_linear(placement)
    if product is products.linear:
        weight = products.pack(weight, placement.dtype)
    best = float("inf")
    for _ in range(30):
        start = time.perf_counter()
        product(x, weight, None)[0, 0].item()
        best = min(best, time.perf_counter() - start)
    return 2 * size**3 / best


def needed_flops(model: HybridModel, request: dict[str, Any]) -> float:
    """The products that an exact answer cannot do without: linear layers and attention, with all sharing counted."""

    def weights(*modules: torch.nn.Module) -> int:
        return sum(p.numel() for module in modules for p in module.parameters() if p.ndim == 2)

    parsed = parse_request(request)
    ids = [prompt.ids().tolist() for prompt in model.writer.prompts(parsed)]
    tokens = sum(map(len, ids))
    shared = sum(1 for _ in itertools.takewhile(lambda column: len(set(column)) == 1, zip(*ids, strict=False)))
    decoder, visual, text = model.network.language_model, model.network.visual, model.backbone.text_config
    *body, last = decoder.layers
    flops = 2 * tokens * weights(last.self_attn.k_proj, last.self_attn.v_proj)
    for depth, layer in enumerate(body):
        flops += 2 * weights(layer) * (tokens - shared * (len(ids) - 1) * (depth < decoder.fork_depth))
        flops += layer.attends * 4 * text.num_attention_heads * text.head_dim * sum(len(each) ** 2 for each in ids)
    for picture in parsed.pictures:
        patches = 4 * np.prod(model.patcher.token_grid(picture)).item()
        flops += 2 * patches * weights(visual.blocks) + patches // 2 * weights(visual.merger)
        flops += len(visual.blocks) * 4 * visual.config.hidden_size * patches**2
    return flops


def torch_calls(call: Callable[[], Any]) -> int:
    """As the profiler counts them, so with those that one operator makes of another."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    return len(profile.events())


@contextlib.contextmanager
def busy_neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    names = [line.partition(":")[2].strip() for line in cpu_info.splitlines() if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.processor()}, {torch.get_num_threads()} threads, "
        f"{torch.backends.cpu.get_cpu_capability()}; torch {torch.__version__}, transformers {transformers.__version__}"
    )
