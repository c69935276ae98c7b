"""Runs the engine's FLA calls on CPU tensors through Triton's interpreter, which must be on before Triton is imported.

Each kernel meets its twin on the load-time probes, and then a whole request runs through them.
"""

import builtins
import sys
from dataclasses import replace

import triton.language as tl
from triton.runtime import autotuner, interpreter

import eojev
from d3_runtime.kernels import cuda, probes
from d3_runtime.kernels.selection import Kernels
from d3_runtime.kernels.target import DeltaShape
from tests.engine.cases import QUESTIONS, largest_difference, picture, request

# By the operation that each stands for.
FLA_KERNELS = [
    *((name, getattr(cuda, name)) for name in ("rms_norm", "add_rms_norm", "add_layer_norm", "gated_rms_norm")),
    *((name, getattr(cuda, name)) for name in ("swiglu", "sigmoid_gate", "rotate", "causal_conv")),
    ("delta_rule", cuda.stepwise_delta_rule),
    ("delta_rule", cuda.chunked_delta_rule),
]


def use_one_config():
    """Autotuning needs a device to time on."""
    set_up = autotuner.Autotuner.__init__

    def with_one_config(self, *arguments, **options):
        set_up(self, *arguments, **options)
        self.configs = self.configs[:1]

    autotuner.Autotuner.__init__ = with_one_config


def adapt_to_the_interpreter():
    use_one_config()
    # Compiled, a loop counter is a tensor, and this kernel calls tensor methods on it.
    from fla.ops.common import chunk_delta_h

    chunk_delta_h.range = lambda *bounds: (tl.full([], step, tl.int32) for step in builtins.range(*bounds))
    # Triton 3.6 calls int() on an array of one element, which NumPy 2.4 refuses.
    patch_tensors = interpreter._patch_lang_tensor

    def with_scalar_indices(tensor, scope):
        patch_tensors(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.squeeze()))

    interpreter._patch_lang_tensor = with_scalar_indices


def main(checkpoint):
    adapt_to_the_interpreter()
    model = eojev.load(checkpoint, device="cpu", dtype="float32")
    shapes = replace(model.backbone.shapes(), delta=DeltaShape(1, 2, 32, 32, 4))  # The interpreter is slow.
    for operation, kernel in FLA_KERNELS:
        reason = probes.disagreement(operation, kernel, model.placement, shapes)
        assert reason is None, f"{kernel.__name__}: {reason}"
        print(kernel.__name__, "agrees")

    case = request(questions={name: QUESTIONS[name] for name in ("car", "damage")})
    image = [[picture(64, 64)]]
    answers, features = model.decide([case])[0]["answers"], model.image_features(image, fast=True)[0]["fast"]
    model._select_kernels = lambda _: Kernels(**dict(FLA_KERNELS))
    model._load(model.placement)
    difference = largest_difference(model.decide([case])[0]["answers"], answers)
    assert difference < 1e-5, difference
    print(f"a whole request agrees to {difference:.1e}")
    assert abs(model.image_features(image, fast=True)[0]["fast"] - features).max() < 1e-4
    print("the vision tower agrees")


if __name__ == "__main__":
    main(sys.argv[1])
