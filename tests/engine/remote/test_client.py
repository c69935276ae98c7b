import http.server
import json
import time

import numpy as np
import pytest

import eojev
from d3_runtime import AnswerError, DecisionError, ServerError
from d3_runtime.remote import client
from tests.engine.cases import QUESTIONS, flatten, picture
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import ground, write_raster
from tests.support.serving import start as start

GOOD = {"type": "choice", "choice": "green", "probabilities": {"blue": 0.33, "green": 0.33, "red": 0.33}}


@pytest.fixture
def scripted(serve, monkeypatch):
    """A foreign server that replies in turn: a status, "slow", or the answer to give."""
    monkeypatch.setattr(client, "LONGEST_WAIT", 0.01)

    def connect(*script):
        replies = iter(script)

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                (id,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["questions"]
                if (reply := next(replies)) == "slow":
                    return time.sleep(1.5)
                self.send_response(reply if isinstance(reply, int) else 200)
                self.send_header("Retry-After", "1")
                self.end_headers()
                return self.wfile.write(json.dumps({"answers": {id: reply} if reply else {}}).encode())

            def do_GET(self):
                self.send_error(404)

        return eojev.load(serve(Handler), timeout=1, retries=3, concurrency=1)

    return connect


def test_it_survives_429_503_a_time_out_and_rounding(scripted):
    answer = scripted(429, 503, "slow", GOOD).system_one(**TASK)["answers"]["colour"]
    assert answer["choice"] == "green"
    assert answer["probabilities"] == pytest.approx(dict.fromkeys(["red", "green", "blue"], 1 / 3))


@pytest.mark.parametrize(
    "reply",
    [
        None,
        {"error": "failed"},
        {"type": "noul", "noul": 0.5},
        GOOD | {"probabilities": {"red": 0, "green": 0, "blue": 0}},
        GOOD | {"probabilities": {"red": 0.5, "green": float("nan"), "blue": 0}},
        GOOD | {"probabilities": {"red": 0.8, "green": 0.2, "blue": 0}},
        GOOD | {"probabilities": {"red": 0.1, "green": 0.2, "blue": 0}},
        GOOD | {"probabilities": {"red": 0.4, "green": 0.6}},
        GOOD | {"probabilities": "high"},
    ],
)
def test_a_bad_reply_is_never_an_answer(scripted, reply):
    with pytest.raises(AnswerError, match="no usable answer to 'colour'"):
        scripted(reply).system_one(**TASK)


def test_in_a_run_a_bad_reply_is_an_error_row_and_a_dead_server_stops_it(scripted, tmp_path):
    scene = write_raster(tmp_path / "a.tif", ground(8, 8))
    table = eojev.run(scene, TASK, model=scripted(None), out=tmp_path / "a", tile=8).table
    assert table.select(["status", "answer"]).to_pylist() == [{"status": "error", "answer": None}]
    with pytest.raises(ServerError, match="in 4 tries: 503"):
        eojev.run(scene, TASK, model=scripted(*[503] * 4), out=tmp_path / "b", tile=8)


def test_foreign_servers_are_not_taken_for_each_other(scripted):
    assert scripted().fingerprint != scripted().fingerprint


def test_our_server_is_the_same_model_as_a_local_one(start, model):
    remote = eojev.load(start(model, api_key="secret"), api_key="secret")
    request = {"state": {"sensor": "é"}, "images": [picture(40, 60)], "questions": QUESTIONS}
    there, here = (each.system_one(**request, permutation_average=True) for each in (remote, model))
    assert flatten(there["answers"]) == pytest.approx(flatten(here["answers"]), abs=1e-5)
    assert (there["usage"], remote.fingerprint) == (here["usage"], model.fingerprint)


def test_a_run_works_through_a_server_but_has_no_features(start, tmp_path):
    scene, url = write_raster(tmp_path / "a.tif", ground(40, 40)), start(ChannelModel())
    there, here = (
        eojev.run(scene, TASK, model=each, out=tmp_path / name, tile=8).table
        for name, each in (("a", url), ("b", ChannelModel()))
    )
    assert np.allclose(there["probabilities"].to_pylist(), here["probabilities"].to_pylist())
    with pytest.raises(DecisionError, match="features of a local model"):
        eojev.run(scene, TASK, model=url, out=tmp_path / "c", tile=8, fast=True)


def test_many_questions_are_split_and_a_wrong_key_is_named(start):
    url = start(model := ChannelModel(), api_key="secret")
    questions = {f"q{number}": {"type": "noul"} for number in range(100)}
    assert list(eojev.load(url, api_key="secret").system_one("", questions)["answers"]) == list(questions)
    assert [len(request.questions) for request in model.requests] == [64, 36]
    with pytest.raises(ServerError, match="EOJEV_API_KEY"):
        eojev.load(url, api_key="wrong")


def test_a_server_whose_questions_affect_each_other_gives_the_local_answers(start, ultra):
    remote = eojev.load(start(ultra))
    assert (remote.arithmetic, remote.joint_questions) == (ultra.arithmetic, True)
    many = {f"q{number}": {"type": "choice", "criteria": [f"{number}", "b"]} for number in range(66)}
    inline = {"q": {"type": "noul", "instructions": "Like <b>?"}}
    cases = [
        {"state": "Dry.", "questions": QUESTIONS, "permutation_average": True},
        {"state": "Dry.", "questions": many},
        {"state": "See <a>.", "questions": inline, "assets": {"<a>": picture(64, 64, 1), "<b>": picture(64, 64, 2)}},
    ]
    for case in cases:
        local, served = ultra.system_one(**case), remote.system_one(**case)
        assert served["usage"] == local["usage"]
        assert flatten(served["answers"]) == pytest.approx(flatten(local["answers"]), abs=1e-5)
