"""Features that read imagery: runs of every kind, previews and fine-tuning."""

import functools
from collections.abc import Iterator

import eojev
from benchmarks.processes import command
from benchmarks.table.asking import requests_of, unprepared
from benchmarks.table.inputs import CHIP, PICTURE, TASK, Inputs
from benchmarks.table.timing import Row, cold_rival, warm, warm_rival

GRANULE = 10_980
# DINOv2-small as the fast pass cuts it.
BLOCKS, WIDTH, TOKENS, BATCH = 8, 384, 50, 16
PREVIEWED = 12
QUESTIONS_A_STEP = 16
FORWARDS_A_STEP = 3  # The backward pass costs two.


def read_windows(scene, side: int, most: int | None = None):
    import rasterio

    def read() -> list:
        with rasterio.open(scene) as file:
            corners = [(top, left) for top in range(0, file.height, side) for left in range(0, file.width, side)]
            corners.sort(key=lambda corner: (corner[0] // 512, corner[1]))
            step = len(corners) // most if most else 1
            windows = [((top, top + side), (left, left + side)) for top, left in corners[:: max(1, step)]]
            return [file.read(window=window).shape for window in windows]

    return read


def granule_of(inputs: Inputs):
    return inputs.scene(inputs.pick(1_100, GRANULE))


def run_with_no_model(inputs: Inputs):
    from benchmarks.stub import Stub

    return functools.partial(eojev.run, granule_of(inputs), TASK, tile=PICTURE, model=Stub, out=inputs.new())


def rasterio_windows(inputs: Inputs):
    """rasterio's windowed read"""
    return read_windows(granule_of(inputs), PICTURE)


def reading(inputs: Inputs) -> Iterator[Row]:
    granule_of(inputs)
    size = inputs.pick("25 chips", "a granule, 1,849 chips")
    yield Row(size, "Python", warm(run_with_no_model, inputs), warm_rival(rasterio_windows, inputs))


def rasterio_preview(inputs: Inputs):
    """rasterio's windowed read"""
    return read_windows(granule_of(inputs), PICTURE, PREVIEWED)


def preview(inputs: Inputs) -> Iterator[Row]:
    drawn = command("preview", granule_of(inputs), "--tile", PICTURE, "-t", inputs.task, "-o", inputs.new(".png"))
    yield Row(inputs.pick("25 chips", "a granule"), "command", drawn, cold_rival(rasterio_preview, inputs))


def chips_across(inputs: Inputs) -> int:
    return inputs.pick(10, 30)


def scene_of(inputs: Inputs):
    return inputs.scene(CHIP * chips_across(inputs))


def run_in_python(inputs: Inputs, **options):
    if not options.get("fast"):
        options["model"] = unprepared("tiny", inputs)
    return functools.partial(eojev.run, scene_of(inputs), TASK, tile=CHIP, out=inputs.new(), **options)


def decide_alone(inputs: Inputs):
    """`decide` on the chips"""
    import numpy as np

    pixels = np.asarray(eojev.read(scene_of(inputs)))
    starts = range(0, len(pixels), CHIP)
    requests = [TASK | {"images": [pixels[top : top + CHIP, left : left + CHIP]]} for top in starts for left in starts]
    return functools.partial(unprepared("tiny", inputs).decide, requests)


def encoder_products(inputs: Inputs):
    """the matrix products"""
    import torch

    from d3_runtime.kernels.cpu import products
    from d3_runtime.local.placement import Placement

    dtype = Placement.choose("cpu").dtype
    x = torch.randn(BATCH * TOKENS, WIDTH, dtype=dtype)
    weight = products.pack(torch.randn(12 * WIDTH, WIDTH), dtype)
    passes = round(BLOCKS * chips_across(inputs) ** 2 / BATCH)
    return lambda: [products.linear(x, weight, None).shape for _ in range(passes)]


def run_rows(floor, options: dict, flags: list, inputs: Inputs) -> Iterator[Row]:
    size = f"{chips_across(inputs) ** 2} chips"
    model = [] if options.get("fast") else ["--model", inputs.tiny]
    arguments = [scene_of(inputs), "--tile", CHIP, "--task", inputs.task, *model, *flags]
    yield Row(size, "Python", warm(functools.partial(run_in_python, **options), inputs), warm_rival(floor, inputs))
    yield Row(size, "command", command("run", *arguments, "-o", inputs.new()), cold_rival(floor, inputs))


def steps_of(inputs: Inputs) -> int:
    return inputs.pick(2, 20)


def adapt_in_python(inputs: Inputs):
    folder = inputs.pictures(48)[0].parents[1]
    return functools.partial(eojev.adapt, folder, TASK, model=inputs.tiny, steps=steps_of(inputs), out=inputs.new())


def forward_passes(inputs: Inputs):
    """three forward passes"""
    requests = requests_of(inputs.pictures(48)[:QUESTIONS_A_STEP])
    passes = FORWARDS_A_STEP * steps_of(inputs)
    return lambda: [unprepared("tiny", inputs).decide(requests) for _ in range(passes)]


def adapt(inputs: Inputs) -> Iterator[Row]:
    size, folder = f"{steps_of(inputs)} steps", inputs.pictures(48)[0].parents[1]
    arguments = [folder, "-t", inputs.task, "-m", inputs.tiny, "--steps", steps_of(inputs)]
    yield Row(size, "Python", warm(adapt_in_python, inputs), warm_rival(forward_passes, inputs))
    yield Row(size, "command", command("adapt", *arguments, "-o", inputs.new()), cold_rival(forward_passes, inputs))


FEATURES = {
    "read": reading,
    "preview": preview,
    "run": functools.partial(run_rows, decide_alone, {}, []),
    "run-fast": functools.partial(run_rows, encoder_products, {"fast": True}, ["--fast"]),
    "run-agree": functools.partial(run_rows, decide_alone, {"agree": 0.9}, ["--agree", 0.9]),
    "adapt": adapt,
}
