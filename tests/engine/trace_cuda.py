"""Loads a model of EO-Jev's shape for a GPU that is not here, and records what each pass would ask of it.

The meta device stands in for the GPU: its tensors have shapes and strides, but no values to read back. The engine's own
loader, probes and CUDA wrappers run. Triton kernels and attention are recorded instead of launched. A launch is one
Triton kernel, or one torch operation that is neither a view nor an allocation.

    python -m tests.engine.trace_cuda
"""

import contextlib
import json
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from torch.nn.attention import varlen
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from d3_runtime import read_images
from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.families.hybrid.model import HybridModel
from d3_runtime.kernels import probes, selection
from d3_runtime.local.placement import Placement
from tests.engine.cases import picture, request
from tests.support import card
from tests.support.checkpoints import SHAPES, write_settings

GPU = torch.device("meta")
LONGEST_FOR_FLASH_ONLY = 128
HAS_CUDNN_ROUTE = hasattr(varlen, "_can_use_cudnn")  # Torch 2.11 always takes flash attention.


class Trace:
    def __init__(self):
        self.launches = Counter()
        self.faults = set()
        self.routes = set()
        self.compiled = set()

    def launch(self, name, arguments):
        self.launches[name] += 1
        if any(torch.is_tensor(each) and each.is_cpu and each.ndim for each in tree_leaves(arguments)):
            self.fault(f"a CPU tensor in {name}")

    def fault(self, what):
        frames = [frame for frame in traceback.extract_stack() if "d3_runtime" in frame.filename]
        self.faults.add(f"{what}, under {frames[-1].name}" if frames else what)

    def attention(self, q, k, v, offsets, key_offsets, longest, longest_key, causal, scale, window, grouped, *_):
        """The rule by which torch picks the backend on Hopper."""
        suits_cudnn = longest > LONGEST_FOR_FLASH_ONLY and not (causal or grouped) and q.shape[1] == k.shape[1]
        to_cudnn = suits_cudnn and HAS_CUDNN_ROUTE
        is_strided = not all(each.is_contiguous() for each in (q, k, v))
        length = "long" if longest > LONGEST_FOR_FLASH_ONLY else "short"
        self.routes.add(f"{'cuDNN' if to_cudnn else 'flash'}, {length}, size {q.shape[2]}, strided {is_strided}")

    def summary(self):
        return {
            "launches": self.launches.total(),
            "by_name": dict(self.launches.most_common()),
            "faults": sorted(self.faults),
            "routes": sorted(self.routes),
            "compiled": sorted(self.compiled),
        }


class Operations(TorchDispatchMode):
    def __init__(self, trace):
        super().__init__()
        self.trace = trace

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        result = operation(*arguments, **named or {})
        name = operation.overloadpacket.__name__
        on_gpu = any(torch.is_tensor(each) and each.is_meta for each in tree_leaves(result))
        if not on_gpu or operation.is_view or "empty" in name or name == "_unsafe_view":
            return result
        if name == "_to_copy" and arguments[0].is_cpu:
            return result  # `Uploads` judges it.
        if name == "_varlen_attn":
            self.trace.attention(*arguments, *[None] * 4)
        self.trace.launch(name, (arguments, named))
        return result


class Uploads(TorchFunctionMode):
    """Only a non-blocking copy from pinned memory lets the host run ahead."""

    def __init__(self, trace):
        super().__init__()
        self.trace = trace

    def __torch_function__(self, function, types, arguments=(), named=None):
        named = named or {}
        if function is torch.Tensor.pin_memory:
            pinned = arguments[0].clone()
            pinned.stands_for_pinned = True
            return pinned
        result = function(*arguments, **named)
        if not (torch.is_tensor(result) and result.is_meta):
            return result
        if function is torch.Tensor.to and arguments[0].is_cpu:
            if not (named.get("non_blocking") and hasattr(arguments[0], "stands_for_pinned")):
                self.trace.fault("a blocking upload")
        elif function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor) or (
            function is torch.Tensor.__getitem__ and isinstance(arguments[1], list)
        ):
            self.trace.fault("a blocking upload")
        return result


def variant_of(kernel, arguments, named):
    """What Triton compiles a kernel anew for."""
    given = dict(zip(kernel.arg_names, arguments, strict=False)) | named
    traits = [kernel.fn.__name__]
    for parameter in kernel.params:
        value = given.get(parameter.name)
        if parameter.is_constexpr or value is None:
            traits.append(f"{parameter.name}={value}")
        elif torch.is_tensor(value):
            traits.append(f"{value.dtype}{'' if value.storage_offset() * value.itemsize % 16 == 0 else ' unaligned'}")
        elif isinstance(value, int) and not parameter.do_not_specialize:
            traits.append(f"{parameter.name}:{'one' if value == 1 else 'any' if value % 16 else 'sixteens'}")
    return " ".join(traits)


@contextlib.contextmanager
def tracing():
    trace = Trace()

    def launch(kernel, *arguments, grid=None, warmup=False, **named):
        trace.compiled.add(variant_of(kernel, arguments, named))
        trace.launch(kernel.fn.__name__, (arguments, named))

    def launch_tuned(tuner, *arguments, **named):
        given = dict(zip(tuner.arg_names, arguments, strict=False)) | named
        trace.compiled.add(" ".join([tuner.base_fn.__name__, *(f"{key}={given.get(key)}" for key in tuner.keys)]))
        tuner.fn.run(*arguments, **named, **tuner.configs[0].kwargs)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(triton.JITFunction, "run", launch))
        for tuner in (triton.runtime.Autotuner, *triton.runtime.Autotuner.__subclasses__()):
            stack.enter_context(mock.patch.object(tuner, "run", launch_tuned))
        for mode in (torch.no_grad(), Uploads(trace), Operations(trace)):
            stack.enter_context(mode)
        yield trace


def run_probes(operation, kernel, target, shapes):
    """With no values to compare, a kernel passes if it runs."""
    for arguments in getattr(probes.Probes(target, shapes), operation)():
        kernel(*arguments)


def without_values(checkpoint, slots, other_files):
    def read(name):
        return torch.empty(slots[name].shape, dtype=torch.bfloat16, device=GPU)

    def mapped(name):
        return torch.zeros(1, dtype=torch.bfloat16).expand(slots[name].shape)

    return SimpleNamespace(read=read, mapped=mapped)


def load(attention_mode, quantize=None):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("d3_runtime.local.model.StoredTensors", without_values),
        mock.patch("d3_runtime.local.memory.free_bytes", return_value=80e9),
        mock.patch("d3_runtime.local.memory.spare_bytes", return_value=40e9),
        mock.patch("torch.cuda.get_device_capability", return_value=(9, 0)),
        mock.patch.object(selection, "disagreement", run_probes),
        mock.patch.object(probes.Probes, "_wide", lambda _, *shape: torch.empty(shape, device=GPU)),
    ):
        write_settings(Path(folder), SHAPES["eo-jev"], attention_mode)
        return HybridModel(Checkpoint.find(folder), Placement(GPU, torch.bfloat16, quantize), read_images)


def trace_pass(model, side, questions, chips=1):
    """All that a call does before it reads the results back. The images are new, but not their size."""
    asked = {f"q{number}": [*card.QUESTIONS.values()][number % 3] for number in range(questions)}
    cases = [request(card.STATE, [picture(side, side, chip)], asked) for chip in range(chips)]
    prompts = [prompt for case in cases for prompt in model.writer.prompts(model.parse(case))]
    for _ in range(2):
        model.forget()
        with tracing() as trace:
            model.budget.run(list(map(model._work, prompts)), model._forward)
    return trace.summary()


def trace_planted_faults():
    on_gpu = torch.empty(4, device=GPU)
    with tracing() as trace:
        torch.zeros(4).to(GPU)
        on_gpu[torch.tensor([0, 1])]
    return trace.summary()


def main():
    import fla.ops.gated_delta_rule
    import fla.utils.decorators

    fla.utils.decorators.custom_device_ctx = lambda _: contextlib.nullcontext()  # There is no device to switch to.
    with tracing() as loading:
        model = load("noncausal_full_attention")
    passes = {f"{side} px x {count}": trace_pass(model, side, count) for side in (256, 1024) for count in (1, 3, 8)}
    passes |= {f"{side} px x 2": trace_pass(model, side, 2) for side in (288, 416, 704)}
    passes |= {f"{chips} chips": trace_pass(model, 256, 1, chips) for chips in (20, 50, 89)}
    with tracing():
        in_8_bits, state_once = load("noncausal_full_attention", "int8"), load("prefix_bidir")
    passes["int8"] = trace_pass(in_8_bits, 256, 1)
    passes["prefix_bidir"] = trace_pass(state_once, 256, 3)
    print(json.dumps({"load": loading.summary(), "passes": passes, "planted": trace_planted_faults()}, indent=1))


if __name__ == "__main__":
    main()
