import http.server
import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import eojev
from d3_runtime import CheckpointError, RequestError
from d3_runtime.checkpoints.checkpoint import Checkpoint
from tests.engine.cases import request
from tests.support.checkpoints import variant

SHARD = "model-00001.safetensors"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decision_config": {"attention_mode": "prefix_causal"}}, "attention_mode: 'prefix_causal' is not supported"),
        ({"decision_config": {"prompt_layout": "header-v2"}}, "prompt_layout: 'header-v2' is not supported"),
        ({"decision_config": {"readout_dtype": "float16"}}, "readout_dtype: 'float16' is not supported"),
        ({"decision_config": {"temperature": float("inf")}}, "temperature: .*finite"),
        ({"decision_config": {"temperature_by_questions": {"max_questions": [2], "temperature": [1]}}}, "one more"),
        ({"decision_config": {"temperature_by_questions": {"max_questions": [2, 2], "temperature": [1] * 3}}}, "rise"),
        ({"decision_config": {"temperature_by_questions": {"max_questions": [], "temperature": [1], "x": 1}}}, r"\.x"),
        ({"preprocessor_config": {"resample": 2}}, "resample: 2 is not supported"),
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
    loaded = eojev.load(tmp_path, device="cpu", dtype="float32")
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
    ("file", "changes", "message"),
    [
        (SHARD, {"language_model.layers.0.mlp.up_proj.weight": torch.zeros(128, 64, dtype=torch.int8)}, "quantised"),
        (SHARD, {"language_model.layers.0.mlp.up_proj.weight_scale": torch.ones(1)}, "unused: .*weight_scale"),
        ("readout.safetensors", {"bias": torch.ones(255)}, "unused: readout.bias"),
    ],
)
def test_no_tensor_is_passed_over(checkpoint, tmp_path, file, changes, message):
    (variant(checkpoint, tmp_path) / file).unlink()
    save_file(load_file(checkpoint / file) | changes, tmp_path / file)
    with pytest.raises(CheckpointError, match=message):
        eojev.load(tmp_path)


def test_gguf_is_refused_by_name(tmp_path):
    (tmp_path / "d3-flash-Q8_0.gguf").touch()
    for name in (tmp_path, tmp_path / "d3-flash-Q8_0.gguf", "ggml-org/vllm-d3-flash-GGUF"):
        with pytest.raises(CheckpointError, match=r"GGUF format.*--quantize int8"):
            eojev.load(name)


def test_missing_keys_take_the_formats_values_and_unknown_ones_are_named(checkpoint, model, tmp_path, caplog):
    changes = {"prompt": None, "pooling": None, "format_id": None, "readout_dtype": None, "logit_bias": [1]}
    loaded = eojev.load(variant(checkpoint, tmp_path, decision_config=changes), device="cpu", dtype="float32")
    assert loaded.decide([request()])[0]["answers"] == model.decide([request()])[0]["answers"]
    assert "does not define: logit_bias" in caplog.text


def test_the_lesser_limit_holds_until_long_context_is_asked_for(checkpoint, tmp_path):
    limits = {"validated_length": 150, "max_length": 300}
    loaded = eojev.load(variant(checkpoint, tmp_path, decision_config=limits), device="cpu")
    with pytest.raises(RequestError, match=r"the limit is 150.*long_context=True"):
        loaded.system_one(**request("word " * 100))
    assert loaded.system_one(**request("word " * 100), long_context=True)["usage"]["input_tokens"] > 3 * 150
    with pytest.raises(RequestError, match=r"the limit is 300.*images$"):
        loaded.system_one(**request("word " * 300), long_context=True)


def test_a_bfloat16_readout_rounds_the_logits(checkpoint, model, tmp_path):
    variant(checkpoint, tmp_path, decision_config={"readout_dtype": "bfloat16"})
    (logits,) = eojev.load(tmp_path, device="cpu", dtype="float32").logits([model.parse(request())])
    hidden = torch.from_numpy(logits["scene"].features["hidden"]).bfloat16()
    expected = load_file(checkpoint / "readout.safetensors")["weight"][:3].bfloat16().float() @ hidden.float()
    assert list(logits["scene"].values) == pytest.approx((expected.bfloat16().float() / 0.8).tolist(), abs=1e-6)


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
