"""`from d3_runtime import D3`, as scripts for the format's own runtime use it."""

import hashlib
import json

import pytest

from d3_runtime import D3, CheckpointError, RequestError
from tests.engine.cases import QUESTIONS, largest_difference, picture, request
from tests.support.checkpoints import variant

REQUEST = request(images=[picture(90, 60)])


def test_its_options_and_attributes(checkpoint, model):
    runtime = D3.from_pretrained(
        str(checkpoint),
        revision=None,
        device="cpu",
        dtype="float32",
        batch_size=8,
        verify="fast",
        token=None,
        cache_dir=None,
        local_files_only=False,
        force_download=False,
        max_length=400,
        readout_dtype="float32",
        model_name="mine",
        permutation_average=True,
    )
    runtime.to("cpu").warmup()
    assert (runtime.model_name, runtime.temperature, runtime.max_length) == ("mine", 0.8, 400)
    assert (runtime.device.type, runtime.config["attention_mode"]) == ("cpu", "noncausal_full_attention")
    response, expected = runtime.system_one(**REQUEST), model.system_one(**REQUEST, permutation_average=True)
    assert (response["model"], response["usage"]) == ("mine", expected["usage"])
    assert largest_difference(response["answers"], expected["answers"]) < 1e-5
    with pytest.raises(RequestError, match="the limit is 400"):
        runtime.system_one(**request("word " * 400))


def test_a_note_on_a_question_is_passed_over_aloud_and_a_misspelling_refused(checkpoint, caplog):
    runtime = D3.from_pretrained(checkpoint, device="cpu")
    noted = runtime.system_one(state="Dry.", questions={"q": QUESTIONS["car"] | {"author": "me"}})
    assert noted == runtime.system_one(state="Dry.", questions={"q": QUESTIONS["car"]})
    assert "'author'" in caplog.text
    with pytest.raises(RequestError, match="did you mean 'instructions'"):
        runtime.system_one(state="Dry.", questions={"q": {"type": "noul", "instruction": "Wet?"}})


def test_a_checkpoint_with_no_limit_has_none(checkpoint):
    model = D3.from_pretrained(checkpoint, device="cpu")._model
    assert model.max_input_tokens is None
    assert len(model.writer.prompts(model.parse(request("word " * 40_000)))[0]) > 40_000


def test_verify_compares_checksums(checkpoint, tmp_path):
    right = hashlib.sha256((checkpoint / "config.json").read_bytes()).hexdigest()
    checksums = {"config.json": right, "readout.safetensors": "0" * 64, "modeling_d3.py": "0" * 64}
    (variant(checkpoint, tmp_path) / "MODEL_MANIFEST.json").write_text(json.dumps({"files_sha256": checksums}))
    assert D3.from_pretrained(tmp_path, verify="none").model_name == tmp_path.name
    with pytest.raises(CheckpointError, match=r"readout\.safetensors .* does not match its checksum"):
        D3.from_pretrained(tmp_path, verify="fast")
