"""Three checks of the CUDA path that need no GPU. Each changes Triton for its whole process, so it gets its own."""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

import eojev
from tests.engine.cases import largest_difference, request

needs_fla = pytest.mark.skipif(not (find_spec("fla") and find_spec("triton")), reason="needs fla-core and Triton")


def output_of(module, *arguments, **variables):
    command = [sys.executable, "-m", f"tests.engine.{module}", *map(str, arguments)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", **variables}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-3000:]
    return result.stdout


@needs_fla
def test_our_fla_calls_under_the_triton_interpreter(checkpoint):
    assert output_of("interpret_fla", checkpoint, TRITON_INTERPRET="1").count("agrees") == 12


@needs_fla
def test_fla_kernels_compile_for_ampere_and_hopper():
    counts = re.findall(r"sm_[89]0: (\d+)", output_of("compile_fla"))
    assert [int(count) >= 13 for count in counts] == [True, True]


@pytest.fixture(scope="module")
def trace():
    return json.loads(output_of("trace_cuda"))


@needs_fla
def test_the_fla_trace_sees_a_blocking_upload_and_a_stray_cpu_tensor(trace):
    assert trace["planted"]["faults"] == ["a CPU tensor in index", "a blocking upload"]


@needs_fla
def test_no_fla_pass_waits_or_holds_a_cpu_tensor(trace):
    assert {name: each["faults"] for name, each in trace["passes"].items() if each["faults"]} == {}


@needs_fla
def test_a_short_fla_pass_has_at_most_800_launches(trace):
    assert 600 < trace["passes"]["256 px x 1"]["launches"] < trace["passes"]["256 px x 3"]["launches"] <= 800


@needs_fla
def test_the_load_compiles_and_tunes_every_fla_kernel_and_probes_every_attention_route(trace):
    for each in trace["passes"].values():
        assert set(each["compiled"]) <= set(trace["load"]["compiled"])
        assert set(each["routes"]) <= set(trace["load"]["routes"])
        assert {route.partition(",")[0] for route in each["routes"]} == {"flash"}


def test_fused_projections_give_the_same_answers_from_the_same_memory(checkpoint, model):
    fused = eojev.load(checkpoint, device="cpu", dtype="float32").for_training()
    fused.network.fuse()
    assert largest_difference(*(each.system_one(**request())["answers"] for each in (fused, model))) < 1e-5
    mlp = fused.network.language_model.layers[0].mlp
    assert mlp.gate_proj.weight.data_ptr() == mlp.stacked.data_ptr()
