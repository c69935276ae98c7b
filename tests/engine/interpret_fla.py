"""Runs the engine's FLA calls on CPU tensors through Triton's interpreter, which must be on before Triton is imported.

Each kernel meets its twin on the load-time probes, and then a whole request runs through them.
"""

import builtins
import sys

import torch
import triton.language as tl
from triton.runtime import autotuner

import eojev
from d3_runtime.families.hybrid.network import Network
from d3_runtime.kernels import HeadShapes, Kernels, cuda
from d3_runtime.kernels.probes import disagreement
from tests.engine.cases import QUESTIONS, largest_difference, request

FLA_KERNELS = (cuda.rms_norm, cuda.gated_rms_norm, cuda.swiglu, cuda.causal_conv, cuda.delta_rule)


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


def main(checkpoint):
    adapt_to_the_interpreter()
    model = eojev.load(checkpoint, device="cpu")
    for kernel in FLA_KERNELS:
        with torch.no_grad():
            reason = disagreement(kernel.__name__, kernel, model.placement, HeadShapes())
        assert reason is None, f"{kernel.__name__}: {reason}"
        print(kernel.__name__, "agrees")

    case = request(questions={name: QUESTIONS[name] for name in ("car", "damage")})
    expected = model.decide([case])[0]["answers"]
    fla = Kernels(**{kernel.__name__: kernel for kernel in FLA_KERNELS})
    model.network = Network(fla, model.backbone, model.causal).load(model.checkpoint, model.placement)
    difference = largest_difference(model.decide([case])[0]["answers"], expected)
    assert difference < 1e-5, difference
    print(f"a whole request agrees to {difference:.1e}")


if __name__ == "__main__":
    main(sys.argv[1])
