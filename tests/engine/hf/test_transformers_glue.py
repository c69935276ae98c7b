"""`register` changes transformers for the whole process, so these tests run in a process of their own."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import eojev
from eojev.overlays import statements
from tests.conftest import SMOLVLM
from tests.engine import glue_scenarios as scenarios
from tests.engine.cases import largest_difference
from tests.support.checkpoints import variant, without_code_pointers
from tests.support.landscape import frame, layout, paint, run, truth_of
from tests.support.models import TASK
from tests.support.scenes import write_raster


@pytest.fixture(scope="module")
def registered():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=scenarios.register) as pool:
        yield lambda scenario, *arguments: pool.submit(scenario, *arguments).result()


@pytest.fixture(scope="module")
def published(checkpoint):
    """As on the Hub: with the code that the config points to. It must never run."""
    folder = variant(checkpoint, checkpoint.with_name("published"))
    for name in ("modeling_d3.py", "pipeline_d3.py"):
        (folder / name).write_text("raise SystemExit('the code of the checkpoint ran')")
    return str(folder)


@pytest.mark.parametrize("flag", [{"trust_remote_code": True}, {}])
def test_both_forms_of_the_model_card(registered, published, model, flag):
    expected = model.decide([scenarios.REQUEST])[0]
    responses = registered(scenarios.card_forms, published, flag)
    assert len(responses) == 5
    for response in responses:
        assert response["usage"] == expected["usage"]
        assert largest_difference(response["answers"], expected["answers"]) < 1e-5


def test_a_folder_without_pointers_to_code_is_still_a_d3_checkpoint(registered, checkpoint, model, tmp_path):
    expected = model.decide([scenarios.REQUEST])[0]["answers"]
    for response in registered(scenarios.card_forms, str(without_code_pointers(checkpoint, tmp_path)), {}):
        assert largest_difference(response["answers"], expected) < 1e-5


def test_the_call_forms_and_attributes_of_the_authors_model(registered, published, model):
    responses, attributes = registered(scenarios.authors_forms, published)
    for response in responses:
        assert largest_difference(response["answers"], model.decide([scenarios.REQUEST])[0]["answers"]) < 1e-5
    assert attributes == {
        "model_name": "published",
        "temperature": 0.8,
        "manifest": None,
        "max_input_tokens": None,
        "hidden_size": 64,
        "name_or_path": published,
        "runtime": "D3",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device_map": 99}, "no cuda:99"),
        ({"device_map": {"": 99}}, "no cuda:99"),
        ({"device_map": {"visual": "cpu"}}, "one device"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is not supported"),
        ({"load_in_8bit": True}, "load_in_8bit is not supported"),
        ({"verify": "some"}, "unknown verify"),
    ],
)
def test_an_option_is_honoured_or_refused(registered, published, options, message):
    with pytest.raises(eojev.DecisionError, match=message):
        registered(scenarios.load, published, options)


def test_the_arithmetic_reaches_the_engine(registered, published):
    in_8_bits = "float32 with int8 weights"
    assert registered(scenarios.arithmetics, published) == ["bfloat16", in_8_bits, "bfloat16", in_8_bits, in_8_bits]
    assert len(registered(scenarios.default_dtypes, published)) == 1


def test_a_loaded_model_goes_into_a_pipeline(registered, smolvlm):
    response = registered(scenarios.pipeline_of_loaded_model, SMOLVLM)
    assert largest_difference(response["answers"], smolvlm.decide([scenarios.REQUEST])[0]["answers"]) < 1e-4


def test_a_head_on_the_hidden_state_answers_in_a_pipeline_as_in_a_run(registered, published, model, tmp_path):
    grid = layout("RGB", 3, 3)
    taught = run(write_raster(tmp_path / "scene.tif", paint(grid)), tmp_path / "taught", model=model)
    head = eojev.teach(taught, truth_of(grid), features=["hidden"])
    policy = eojev.calibrate(eojev.apply(taught, head=head), threshold=0.0)
    overlays = {"head": tmp_path / "head.safetensors", "policy": tmp_path / "policy.json"}
    head.save(overlays["head"])
    policy.save(overlays["policy"])
    chip = write_raster(tmp_path / "chips/green.tif", paint([["G"]], seed=5))
    expected = frame(run(chip.parent, tmp_path / "run", tile=None, model=model, head=head))["probabilities"].iloc[0]

    ask = functools.partial(registered, scenarios.pipeline_with_overlays, published, overlays, str(chip))
    answer = ask({})["answers"]["colour"]
    assert list(answer["probabilities"].values()) == pytest.approx(expected, abs=1e-3)
    assert (answer["accepted"], answer["guarantee"]) == (True, statements.UNCERTIFIED)
    with pytest.raises(eojev.DecisionError, match="ask as its run did"):
        ask({"state": "Another state.", "questions": TASK["questions"]})


def test_other_checkpoints_load_as_before(registered, checkpoint, tmp_path):
    """Such as another maker's decision model, which has the same backbone and files."""
    no_pointers = {"auto_map": None, "custom_pipelines": None}
    other = variant(checkpoint, tmp_path, config=no_pointers, decision_config={"prompt": "pplx", "format_id": None})
    model_class, pipeline_module = registered(scenarios.stock_classes, str(other))
    assert model_class == "Qwen3_5Model"
    assert pipeline_module in ("transformers.pipelines.decision", "this version has no decision task")


def test_saving_writes_the_layout_and_no_code(registered, published, checkpoint, tmp_path):
    registered(scenarios.save_pipeline, published, str(tmp_path))
    assert {path.name for path in Path(tmp_path).iterdir()} == {path.name for path in checkpoint.iterdir()}


def test_a_refusal_is_not_swallowed_by_the_pipeline(registered, checkpoint, tmp_path):
    variant(checkpoint, tmp_path, decision_config={"attention_mode": "prefix_causal"})
    with pytest.raises(eojev.DecisionError, match="prefix_causal"):
        registered(scenarios.save_pipeline, str(tmp_path), str(tmp_path / "out"))
