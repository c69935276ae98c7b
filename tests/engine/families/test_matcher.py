"""An image-text model as a decision model, against transformers' own logits."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import d3_runtime
from d3_runtime import CheckpointError, RequestError
from d3_runtime.families import matcher as family
from tests.engine.cases import picture
from tests.support.towers import MOST_TOKENS, write_matcher

OPTIONS = {"Sea_Lake": None, "town": "houses"}
IMAGE = picture(20, 20, 0)


@pytest.fixture(scope="module")
def quick(matcher):
    return d3_runtime.load(matcher, device="cpu", dtype="float32")


def probabilities(model, criteria, image=IMAGE, **fields):
    answer = model.system_one("", {"q": {"type": "choice", "criteria": criteria, **fields}}, image)["answers"]["q"]
    return answer["probabilities"]


@pytest.mark.parametrize("kind", ["siglip", "siglip2", "clip"])
def test_a_logit_is_the_stock_one_less_that_of_a_grey_image(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(family, "CAPTIONS", ("a photo of {}.",))
    folder = write_matcher(tmp_path, kind)
    texts = ["a photo of sea lake.", "a photo of town: houses."]
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding="max_length", max_length=MOST_TOKENS, return_tensors="pt"
    )
    images = [IMAGE, Image.new("RGB", (1, 1), (128, 128, 128))]
    inputs |= transformers.AutoImageProcessor.from_pretrained(folder)(images, resample=3, return_tensors="pt")
    with torch.no_grad():
        own, grey = transformers.AutoModel.from_pretrained(folder)(**inputs).logits_per_image
    expected = (own - grey).softmax(0).numpy()
    ours = d3_runtime.load(folder, device="cpu", dtype="float32")
    assert abs(expected[0] - 0.5) > 1e-3
    assert list(probabilities(ours, OPTIONS).values()) == pytest.approx(expected, abs=1e-5)
    assert list(probabilities(ours.to("cpu", "bfloat16"), OPTIONS).values()) == pytest.approx(expected, abs=0.05)


def test_only_the_options_and_the_image_count(quick):
    plain = probabilities(quick, ["sea", "town"])
    assert probabilities(quick, ["town", "sea"], instructions="Which is absent?") == pytest.approx(plain)
    assert probabilities(quick, {"sea": "open water", "town": None}) != pytest.approx(plain, abs=1e-4)
    assert probabilities(quick, ["sea", "town"], picture(50, 9, 1)) != pytest.approx(plain, abs=1e-4)


def test_a_control_token_in_an_option_stays_text(quick):
    (ids,) = quick._tokenize(["a <eos> {b}"])["input_ids"]
    assert ids.count(quick._tokenizer.eos_token_id) == 1
    assert sum(probabilities(quick, ["a <eos> {b}", "{0}"]).values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("question", "images", "message"),
    [
        ({"type": "noul"}, 1, "'q' is a noul.*small"),
        ({"type": "score", "criteria": ["a", "b"]}, 1, "'q' is a score.*small"),
        ({"type": "choice", "criteria": ["a", "b"]}, 2, "not about a pair.*small"),
        ({"type": "choice", "criteria": ["a", "b"]}, 0, "one image, and not about 0"),
        ({"type": "choice", "criteria": ["a", "b" * 50]}, 1, "reads 64; shorten"),
    ],
)
def test_what_it_cannot_answer_is_refused(quick, question, images, message):
    with pytest.raises(RequestError, match=message):
        quick.system_one("", {"q": question}, [IMAGE] * images)


def test_asking_gives_the_features_of_a_vision_pass(quick, matcher):
    response = quick.system_one("", {"q": {"type": "choice", "criteria": ["a", "b"]}}, IMAGE)
    (alone,) = quick.image_features([[IMAGE]])
    assert np.linalg.norm(alone["embedding"]) == pytest.approx(1)
    assert response.features["q"]["embedding"] == pytest.approx(alone["embedding"])
    with pytest.raises(CheckpointError, match="without quantize"):
        d3_runtime.load(matcher, quantize="int8")
