"""What d3-turbo and d3-ultra add: a state block, a header, a table of temperatures, and images inside questions."""

import numpy as np
import pytest

import eojev
from tests.engine.cases import QUESTIONS, flatten, largest_difference, picture, request
from tests.support.checkpoints import real_tokenizer, variant
from tests.support.stock import IMAGE, StockReader


def text_of(model, case):
    return [real_tokenizer().decode(prompt.ids()) for prompt in model.writer.prompts(model.parse(case))]


def test_the_header_lists_every_question_and_only_without_images(ultra):
    header = (
        "user\nQuestions in this request:\n1. What is the main land use in this image?\n   - airport\n"
        "   - harbor: boats at piers\n   - farmland\n2. Is there a car in this image?\n3. How bad is the damage?\n"
        "   - none\n   - minor\n   - major\n\nState:\nAerial image."
    )
    assert all(header in text for text in text_of(ultra, request()))
    assert [header in text for text in text_of(ultra, ultra.parse(request()).in_both_orders())] == [True] * 4
    assert not any("Questions in" in text for text in text_of(ultra, request(images=[picture(8, 8)])))


def test_the_temperature_follows_the_requests_own_questions(ultra):
    def logits_of_first(count, both_orders=False):
        questions = {f"q{number}": QUESTIONS["scene"] for number in range(count)}
        parsed = ultra.parse(request(images=[picture(8, 8)], questions=questions))
        first, _ = ultra.logits([parsed.in_both_orders() if both_orders else parsed, ultra.parse(request())])
        return first["q0"].values

    untempered = logits_of_first(1) * 1.5
    for count, temperature in ((2, 0.6), (3, 0.6), (4, 1.1)):
        assert logits_of_first(count) * temperature == pytest.approx(untempered, abs=1e-4)
    assert logits_of_first(1, both_orders=True) * 1.5 == pytest.approx(untempered, abs=1e-4)


def test_usage_counts_the_state_block_once(ultra, ultra_checkpoint):
    case = request(images=[picture(256, 256)])
    lengths = list(map(len, ultra.writer.prompts(ultra.parse(case))))
    state_block = StockReader.from_folder(ultra_checkpoint).state_block(case)
    assert ultra.decide([case])[0]["usage"]["input_tokens"] == sum(lengths) - 2 * state_block


def test_an_answer_does_not_depend_on_other_requests(ultra):
    cases = [request(), request("Other.", [picture(64, 64)], {"car": QUESTIONS["car"]}), request(None)]
    for case, together in zip(cases, ultra.decide(cases), strict=True):
        assert largest_difference(together["answers"], ultra.system_one(**case)["answers"]) < 1e-5


@pytest.mark.parametrize("mode", ["prefix_bidir", "noncausal_full_attention", "causal"])
def test_an_asset_in_a_question_is_seen_there_by_that_question_alone(ultra_checkpoint, tmp_path, mode):
    folder = variant(ultra_checkpoint, tmp_path, decision_config={"attention_mode": mode})
    red, blue = picture(64, 64, 1), picture(64, 64, 2)

    def questions(first, second):
        return {
            "a": {"type": "noul", "instructions": f"Like {first}?"},
            "b": {"type": "choice", "instructions": f"Like {second}?", "criteria": {"<red>": first, "none": None}},
        }

    ours = eojev.load(folder, device="cpu", dtype="float32")
    response = ours.system_one("Dry.", questions("<red>", "<blue>"), assets={"<red>": red, "<blue>": blue})
    for_stock = questions(IMAGE, IMAGE)
    for_stock["a"]["images"], for_stock["b"]["images"] = [red], [blue, red]
    expected = StockReader.from_folder(folder).probabilities(request("Dry.", questions=for_stock))
    assert np.abs(flatten(response["answers"]) - np.concatenate(expected)).max() < 1e-5
    assert list(response["answers"]["b"]["probabilities"]) == ["<red>", "none"]
