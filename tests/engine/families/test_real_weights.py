import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache

import eojev
from d3_runtime import distribution
from eojev.asking.models import DEFAULT_MODEL
from tests.support import card


def test_the_quickstart_of_the_model_card(request):
    cached = isinstance(try_to_load_from_cache(DEFAULT_MODEL, "readout.safetensors"), str)
    if not (cached or request.config.getoption("--real-weights")):
        pytest.skip(f"{DEFAULT_MODEL} is not in the Hugging Face cache; --real-weights downloads it (17 GB)")
    response = eojev.load().system_one(card.STATE, card.QUESTIONS, [hf_hub_download(DEFAULT_MODEL, card.IMAGE)])
    for name, published in card.PROBABILITIES.items():
        assert list(distribution(response["answers"][name]).values()) == pytest.approx(published, abs=0.04)
