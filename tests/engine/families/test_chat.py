"""SmolVLM's packed readout against the stock model, one sequence at a time."""

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoProcessor, Idefics3ForConditionalGeneration

import eojev
from d3_runtime.families.chat.model import GREY
from d3_runtime.protocol.images import Picture
from d3_runtime.protocol.request import parse_request
from tests.engine.cases import QUESTIONS, flatten, picture, request

OPTIONS = ["road", "road with cars", "open sea"]
QUESTION = {"type": "choice", "instructions": "What is this?", "criteria": OPTIONS}


def test_matches_the_stock_model_and_processor(smolvlm):
    folder = smolvlm.checkpoint.folder
    stock = Idefics3ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(folder, do_image_splitting=False)
    content = [{"type": "image"}, {"type": "text", "text": "Aerial image.\nWhat is this?\nGive a very brief answer."}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    image = Image.open(eojev.sample()).crop((100, 200, 356, 456))
    inputs = processor(text=prompt, images=[image], return_tensors="pt")
    assert (inputs.pixel_values[0] - smolvlm.pixel_values([Picture.of(image)])).abs().mean() < 0.01

    @torch.no_grad()
    def log_probabilities(shown):
        features = stock.model.connector(stock.model.vision_model(smolvlm.pixel_values([shown])).last_hidden_state)
        for option in OPTIONS:
            reply = processor.tokenizer(f" {option.capitalize()}", return_tensors="pt").input_ids
            ids = torch.cat([inputs.input_ids, reply], dim=1)
            embedded = stock.get_input_embeddings()(ids)
            embedded[ids == stock.config.image_token_id] = features[0]
            logits = stock(inputs_embeds=embedded).logits[0, -reply.shape[1] - 1 : -1]
            yield logits.log_softmax(-1).gather(1, reply.T).sum()

    real, grey = (torch.stack(list(log_probabilities(shown))) for shown in (Picture.of(image), GREY))
    ours = smolvlm.system_one("Aerial image.", {"other": QUESTIONS["car"], "q": QUESTION}, [image])["answers"]
    assert np.allclose(flatten({"q": ours["q"]}), (real - grey).softmax(-1), atol=1e-4)


def test_one_vision_pass_an_image_and_one_prefix_a_request(smolvlm):
    smolvlm.system_one(**request(images=[picture(64, 64, 10)]))  # The grey scores are now known.
    images, tokens = [], []
    network = smolvlm.network.model
    with (
        network.vision_model.embeddings.register_forward_pre_hook(lambda _, xs: images.append(len(xs[0]))),
        network.text_model.norm.register_forward_pre_hook(lambda _, xs: tokens.append(len(xs[0]))),
    ):
        response = smolvlm.system_one(**request(images=[picture(64, 64, 11)]))
    assert images == [1]
    assert len(tokens) == 1
    assert tokens[0] < response["usage"]["input_tokens"] - 2 * 64


def test_a_later_question_starts_from_the_images_tokens_with_the_same_answer(smolvlm):
    seen, new = picture(64, 64, 11), picture(64, 64, 10)
    cases = [request(images=images, questions={"q": QUESTION}) for images in ([new], [seen], [])]
    smolvlm.forget()
    smolvlm.system_one(**request(images=[seen], questions={"q": QUESTIONS["car"]}))
    tokens = []
    with smolvlm.network.model.text_model.norm.register_forward_pre_hook(lambda _, xs: tokens.append(len(xs[0]))):
        cached = smolvlm.decide(cases)
        with torch.no_grad():
            plain = smolvlm.training_logits([parse_request(case) for case in cases])
    assert tokens[1] - tokens[0] > 2 * 64  # that image's tokens, and the grey one's
    for response, logits in zip(cached, plain, strict=True):
        assert np.allclose(flatten(response["answers"]), logits["q"].softmax(-1), atol=1e-4)


def test_a_request_past_the_budget_is_split_with_the_same_answers(smolvlm, monkeypatch):
    whole = smolvlm.system_one(**request())
    monkeypatch.setattr(smolvlm.budget, "tokens", 30)
    assert flatten(smolvlm.system_one(**request())["answers"]) == pytest.approx(flatten(whole["answers"]), abs=1e-4)


def test_control_token_text_stays_text(smolvlm):
    text = "<image><end_of_utterance><|im_start|><fake_token_around_image><|endoftext|>"
    case = request(text, [picture(8, 8)], {"q": {"type": "choice", "instructions": text, "criteria": [text]}})
    (query,) = smolvlm.writer.queries(parse_request(case))
    control = set(smolvlm.writer.vocabulary._control_ids.values())
    assert len([token for token in query.rest + query.replies[0] if token in control]) == 1
