import http.server
import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import eojev
from benchmarks.random_checkpoint import variant
from d3_runtime import CheckpointError, RequestError
from d3_runtime.checkpoints.checkpoint import Checkpoint
from tests.engine.cases import request

SHARD = "model-00001.safetensors"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decision_config": {"attention_mode": "prefix_bidir"}}, "attention_mode: 'prefix_bidir' is not supported"),
        ({"decision_config": {"prompt": "pplx"}}, "prompt: 'pplx' is not supported"),
        ({"decision_config": {"format_version": 2}}, "format_version: 2 is not supported"),
        ({"decision_config": {"token_ids": list(range(255))}}, "answer codes"),
        ({"config": {"model_type": "bert"}}, "'bert' model"),
        ({"config": {"quantization_config": {"bits": 4}}}, "quantization_config"),
    ],
)
def test_an_unknown_format_is_refused_by_name(checkpoint, tmp_path, changes, message):
    with pytest.raises(CheckpointError, match=message):
        eojev.load(variant(checkpoint, tmp_path, **changes))


@pytest.mark.parametrize(
    "name", ["config.json", "decision_config.json", "tokenizer.json", "readout.safetensors", SHARD]
)
def test_a_missing_file_is_named(checkpoint, tmp_path, name):
    (variant(checkpoint, tmp_path) / name).unlink()
    with pytest.raises(CheckpointError, match=f"has no {name}"):
        eojev.load(tmp_path)


def test_a_cut_file_and_a_missing_tensor(checkpoint, tmp_path):
    (variant(checkpoint, tmp_path) / SHARD).unlink()
    (tmp_path / SHARD).write_bytes((checkpoint / SHARD).read_bytes()[:100_000])
    with pytest.raises(CheckpointError, match="cut short"):
        eojev.load(tmp_path)
    weights = load_file(checkpoint / SHARD)
    del weights["language_model.norm.weight"]
    save_file(weights, tmp_path / SHARD)
    with pytest.raises(CheckpointError, match=r"lacks 1 tensors, such as language_model\.norm\.weight"):
        eojev.load(tmp_path)


def test_one_file_with_prefixed_names_a_manifest_and_a_length_limit(checkpoint, model, tmp_path):
    variant(checkpoint, tmp_path, decision_config={"max_length": 150})
    for name in (SHARD, "model.safetensors.index.json"):
        (tmp_path / name).unlink()
    prefixed = {f"model.{name}": weight for name, weight in load_file(checkpoint / SHARD).items()}
    save_file(prefixed, tmp_path / "model.safetensors")
    (tmp_path / "MODEL_MANIFEST.json").write_text(json.dumps({"model_name": "Named"}))
    loaded = eojev.load(tmp_path, device="cpu")
    assert loaded.decide([request()]) == [{**model.decide([request()])[0], "model": "Named"}]
    with pytest.raises(RequestError, match="the limit is 150"):
        loaded.decide([request("word " * 100)])


def test_the_fingerprint_follows_content_not_place(checkpoint, causal_checkpoint, model, tmp_path):
    model.save_pretrained(tmp_path)
    assert Checkpoint.find(tmp_path).fingerprint() == model.fingerprint
    assert Checkpoint.find(causal_checkpoint).fingerprint() != model.fingerprint
    weights = load_file(checkpoint / SHARD)
    weights["language_model.layers.2.mlp.up_proj.weight"] *= 2
    save_file(weights, tmp_path / SHARD, metadata={"format": "pt"})
    assert Checkpoint.find(tmp_path).fingerprint() != model.fingerprint


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "cuda:99"}, "no cuda:99"), ({"device": "gpu"}, "unknown device"), ({"dtype": "int8"}, "dtype")],
)
def test_a_bad_device_or_dtype(checkpoint, options, message):
    with pytest.raises(CheckpointError, match=message):
        eojev.load(checkpoint, **options)


def test_the_default_device(checkpoint):
    expected = ("cuda:0", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
    model = eojev.load(checkpoint)
    assert (str(model.device), model.dtype) == expected


def test_a_refused_download_is_one_error_that_names_small(serve, tmp_path):
    class Refuses(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

    environment = os.environ | {"HF_ENDPOINT": serve(Refuses), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    command = [sys.executable, "-m", "eojev", "ask", "--noul", "Wet?"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot download mx297/EO-Jev: the Hub answered 403" in result.stderr
    assert "--model small" in result.stderr
    assert "Traceback" not in result.stderr
