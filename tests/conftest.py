import functools
import http.server
import os
import threading
from unittest import mock

import pytest

from tests.support.checkpoints import SHAPES, import_stock_qwen_without_fla, variant, write_checkpoint
from tests.support.tokenizers import reading_tokenizers_once
from tests.support.towers import write_encoder, write_matcher

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def pytest_configure(config):
    # Test processes run side by side, and threads that wait for a busy core slow both down many times over.
    if config.getoption("numprocesses"):
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // config.getoption("numprocesses"))))


def pytest_addoption(parser):
    parser.addoption("--real-weights", action="store_true", help="download EO-Jev (17 GB) and check its model card")


def pytest_collection():
    import_stock_qwen_without_fla()  # before any test module imports it


def pytest_collection_modifyitems(items):
    import torch

    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(scope="session", autouse=True)
def tokenizers_are_read_once():
    with reading_tokenizers_once():
        yield


@pytest.fixture(scope="session", autouse=True)
def transformers_stays_stock():
    """It is the oracle of other tests, and `register` cannot be undone."""
    with mock.patch("d3_runtime.register", side_effect=AssertionError("register only in a process of its own")):
        yield


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Eight random layers in the published layout, with the real vocabulary."""
    return write_checkpoint(tmp_path_factory.mktemp("checkpoints") / "tiny", SHAPES["tiny"])


@pytest.fixture(scope="session")
def causal_checkpoint(checkpoint):
    return variant(checkpoint, checkpoint.with_name("causal"), decision_config={"attention_mode": None})


@pytest.fixture(scope="session")
def ultra_checkpoint(checkpoint):
    """With all that d3-ultra's decision config adds to EO-Jev's."""
    settings = {
        "attention_mode": "prefix_bidir",
        "prompt_layout": "header-v1",
        "temperature_by_questions": {"max_questions": [1, 3], "temperature": [1.5, 0.6, 1.1]},
        "validated_length": 32_768,
        "systemone": {"question_types": ["choice", "box"], "image_placements": ["state", "instructions", "criteria"]},
    }
    return variant(checkpoint, checkpoint.with_name("ultra"), decision_config=settings)


@pytest.fixture(scope="session")
def ultra(ultra_checkpoint):
    import eojev

    return eojev.load(ultra_checkpoint, device="cpu", dtype="float32")


@pytest.fixture(scope="session")
def model(checkpoint):
    import eojev

    return eojev.load(checkpoint, device="cpu", dtype="float32")


@pytest.fixture(scope="session")
def smolvlm():
    import eojev

    return eojev.load(SMOLVLM, device="cpu", dtype="float32")


@pytest.fixture
def serve():
    """Start a local HTTP server for a handler class or a folder, and return its address."""
    servers = []

    def start(handler):
        if not isinstance(handler, type):
            handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=handler)
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny random DINOv2."""
    return write_encoder(tmp_path_factory.mktemp("towers") / "encoder")


@pytest.fixture(scope="session")
def matcher(tmp_path_factory):
    """The folder of a tiny random SigLIP."""
    return write_matcher(tmp_path_factory.mktemp("towers") / "matcher")
