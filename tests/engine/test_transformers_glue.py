"""`register` changes transformers for the whole process, so these tests run in a process of their own."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from benchmarks.random_checkpoint import variant, without_code_pointers
from tests.conftest import SMOLVLM
from tests.engine import glue_scenarios as scenarios
from tests.engine.cases import largest_difference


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


def test_the_dtype_reaches_the_engine(registered, published):
    assert registered(scenarios.dtypes, published) == ["torch.bfloat16"] * 2


def test_a_loaded_model_goes_into_a_pipeline(registered, smolvlm):
    response = registered(scenarios.pipeline_of_loaded_model, SMOLVLM)
    assert largest_difference(response["answers"], smolvlm.decide([scenarios.REQUEST])[0]["answers"]) < 1e-4


def test_other_checkpoints_load_as_before(registered, checkpoint, tmp_path):
    model_class, pipeline_module = registered(scenarios.stock_classes, str(without_code_pointers(checkpoint, tmp_path)))
    assert model_class == "Qwen3_5Model"
    assert pipeline_module in ("transformers.pipelines.decision", "this version has no decision task")


def test_saving_writes_the_layout_and_no_code(registered, published, checkpoint, tmp_path):
    registered(scenarios.save_pipeline, published, str(tmp_path))
    assert {path.name for path in Path(tmp_path).iterdir()} == {path.name for path in checkpoint.iterdir()}


def test_a_refusal_is_not_swallowed_by_the_pipeline(registered, checkpoint, tmp_path):
    variant(checkpoint, tmp_path, decision_config={"attention_mode": "prefix_bidir"})
    with pytest.raises(scenarios.eojev.DecisionError, match="prefix_bidir"):
        registered(scenarios.save_pipeline, str(tmp_path), str(tmp_path / "out"))
