"""Compiles every Triton kernel that the engine's FLA calls launch, for GPUs that are not here.

A stand-in driver names the target, and each launch stops after compiling.
"""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from d3_runtime.families.hybrid.config import BackboneConfig
from d3_runtime.kernels.probes import Probes
from d3_runtime.kernels.target import Target
from tests.engine.interpret_fla import FLA_KERNELS, use_one_config
from tests.support.checkpoints import SHAPES, backbone_config

EO_JEV = BackboneConfig(**backbone_config(SHAPES["eo-jev"])).shapes()
SHARED_MEMORY = {80: 166_912, 90: 232_448}


class StandInDriver:
    capability = 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return self.capability  # Triton keeps one cache for each device.

    def get_current_stream(self, device):
        return 0


def main():
    use_one_config()
    import fla.modules
    import fla.ops.gated_delta_rule  # noqa: F401 (It must find no GPU when it is imported.)

    triton.runtime.driver.set_active(driver := StandInDriver())
    launch, compiled = JITFunction.run, {}

    def compile_only(self, *arguments, grid, warmup, **options):
        kernel = launch(self, *arguments, grid=grid, warmup=True, **options)
        assert kernel.asm["cubin"]
        assert kernel.metadata.shared <= SHARED_MEMORY[driver.capability], kernel.name
        compiled.setdefault(driver.capability, set()).add(kernel.name)

    JITFunction.run = compile_only
    for driver.capability in SHARED_MEMORY:
        for operation, kernel in FLA_KERNELS:
            for arguments in getattr(Probes(Target(torch.device("cpu"), torch.bfloat16), EO_JEV), operation)():
                with torch.no_grad():
                    kernel(*arguments)
        print(f"sm_{driver.capability}: {len(compiled[driver.capability])} kernels")


if __name__ == "__main__":
    main()
