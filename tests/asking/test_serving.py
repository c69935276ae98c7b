import base64
import gzip
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import numpy as np
import pytest
import typesafe_sdk
import zstandard

import eojev
from d3_runtime import DecisionError
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import ground, write_raster
from tests.support.serving import Gated, body, metric, png, post, wait_until
from tests.support.serving import start as start

KEY = {"Authorization": "Bearer secret"}
VRT = b'<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'


def test_the_real_server_conforms_answers_exactly_and_drains(checkpoint, model, tmp_path):
    arguments = [sys.executable, "-m", "eojev", "serve", "--port", "0", "-m", checkpoint, "--device", "cpu"]
    arguments += ["--dtype", "float32"]
    with subprocess.Popen(
        arguments, stderr=subprocess.PIPE, text=True, env=os.environ | {"EOJEV_API_KEY": "secret"}
    ) as server:
        try:
            url = next(match[0] for line in server.stderr if (match := re.search(r"http://127\.0\.0\.1:\d+", line)))
            suite = [sys.executable, "-c", "from jevcompat.cli import main; main()", "test", url, "--key", "secret"]
            report = subprocess.run(suite, capture_output=True, text=True).stdout
            assert re.search(r"MUST\D+32/32", report), report

            photo, state = png("#a03020", (80, 60)), "Aerial. " * 200  # long enough to be compressed
            direct = model.system_one([state, "Image 1"], TASK["questions"], [photo])["answers"]["colour"]
            sent = []
            hooks = {"request": [lambda request: sent.append(request.headers.get("content-encoding"))]}
            with typesafe_sdk.TypeSafeClient(
                api_key="secret", base_url=url, timeout=120, http_client=httpx2.Client(event_hooks=hooks)
            ) as client:
                colour = {"colour": COLOUR | {"criteria": dict.fromkeys(COLOUR["criteria"])}}
                official = client.system_one([state, typesafe_sdk.Image(photo)], colour).answers["colour"]
                plain = client.system_one(state, colour).answers["colour"]
            assert "zstd" in sent
            assert official.probabilities == pytest.approx(direct["probabilities"], abs=1e-5)
            assert plain.probabilities == pytest.approx(
                model.system_one(state, colour)["answers"]["colour"]["probabilities"], abs=1e-5
            )

            with ThreadPoolExecutor() as pool:
                slow = pool.submit(post, url, body(png("red", (900, 900))), headers=KEY)
                wait_until(lambda: metric(url, "eojev_queued") == 1)
                server.send_signal(signal.SIGTERM)
                assert slow.result().status_code == 200
            server.wait(60)
        finally:
            server.kill()


def test_every_form_of_image_gives_the_same_answer(start, tmp_path):
    model, photo = ChannelModel(), png((200, 100, 0))
    url, encoded, mark = start(model), base64.b64encode(photo).decode(), f"<image:{'a' * 32}>"
    expected = model.system_one(**TASK, images=[photo])["answers"]
    asset = {"state": f"See {mark}.", "questions": TASK["questions"]}
    geotiff = write_raster(tmp_path / "a.tif", np.full((3, 8, 8), [[[2000]], [[1000]], [[0]]], np.uint16)).read_bytes()
    request = json.dumps(asset | {"assets": {mark: {"type": "image", "part": "asset-0"}}})
    replies = [
        post(url, body(photo)),
        post(url, TASK | {"images": [f"data:image/png;base64,{encoded}"]}),
        post(url, body(geotiff, x_render={"range": [0, 2550]})),
        post(url, None, content=gzip.compress(json.dumps(body(photo)).encode()), headers={"Content-Encoding": "gzip"}),
        post(url, asset | {"assets": {mark: {"type": "image", "format": "png", "data_base64": encoded}}}),
        post(url, None, data={"request": request}, files={"asset-0": photo}),
    ]
    assert [reply.json()["answers"] for reply in replies] == [expected] * 6
    assert model.requests[-1].state == "See Image 1."
    assert "0 to 2550" in replies[2].json()["x_rendering"][0]
    assert replies[0].headers["x-typesafe-request-id"] != replies[1].headers["x-typesafe-request-id"]
    assert "/v1/systemone" in httpx.get(f"{url}/openapi.json").json()["paths"]


def test_bad_requests_get_a_4xx_and_the_server_goes_on(start, serve, tmp_path):
    url, secret = start(model := ChannelModel(), api_key="secret"), write_raster(tmp_path / "a.tif", ground())
    too_much = b" " * (64 * 2**20 + 1)
    cases = [
        (413, {"content": too_much}),
        (413, {"content": iter([too_much])}),
        (413, {"content": zstandard.compress(too_much), "headers": KEY | {"Content-Encoding": "zstd"}}),
        (400, {"content": b"junk", "headers": KEY | {"Content-Encoding": "zstd"}}),
        (422, {"content": json.dumps(TASK | {"images": [str(secret)]})}),
        (422, {"content": json.dumps(TASK | {"images": [f"{serve(tmp_path)}/a.tif"]})}),
        (422, {"content": json.dumps(body(VRT))}),
        (422, {"content": json.dumps(body(png("red", (6000, 6000))))}),
        (422, {"content": json.dumps(body(png("red", (500, 500))[:600]))}),
        (422, {"content": json.dumps(TASK | {"state": "\ud800"})}),
        (422, {"content": json.dumps({"questions": {"\ud800": COLOUR}})}),
        (422, {"content": json.dumps(TASK | {"state": f"<image:{'a' * 32}>"})}),
        (422, {"content": json.dumps({"questions": {"q": {"type": "box"}}})}),
        (422, {"content": json.dumps(body(x_render=[1]))}),
        (422, {"content": json.dumps(TASK | {"image": body(png("red"))["images"]})}),
        (422, {"data": {"request": json.dumps(TASK)}, "files": {"image": png("red")}}),
        (422, {"content": b"[" * 100_000}),
        (422, {"content": b"\xff\xfe{"}),
        (422, {"content": b"--x", "headers": KEY | {"Content-Type": "multipart/form-data; boundary=y"}}),
        (401, {"content": json.dumps(TASK), "headers": {"Authorization": "Bearer wrong"}}),
        (401, {"content": json.dumps(TASK), "headers": {}}),
    ]
    assert [post(url, None, **{"headers": KEY, **options}).status_code for _, options in cases] == [
        status for status, _ in cases
    ]
    assert not model.requests
    assert post(url, TASK, headers=KEY).status_code == httpx.get(f"{url}/health").status_code == 200


def test_a_video_is_refused_by_name(start):
    url = start(model := ChannelModel())
    clip = "data:video/mp4;base64,AAAA"
    as_asset = {"state": "<v>", "assets": {"<v>": {"type": "video", "data_base64": "AAAA"}}}
    for extra in ({"videos": [clip]}, {"videos": clip}, {"video": clip}, as_asset):
        reply = post(url, TASK | extra)
        assert (reply.status_code, "videos" in reply.text) == (422, True)
    assert not model.requests
    assert [post(url, TASK | {"videos": none}).status_code for none in (None, [])] == [200, 200]


def test_a_policy_marks_no_answer_that_was_asked_for_in_another_way(start, ultra, tmp_path):
    scene = write_raster(tmp_path / "a.tif", ground())
    policy = eojev.calibrate(eojev.run(scene, TASK, model=ultra, out=tmp_path / "run", tile=50), threshold=0.1)
    url = start(ultra, policy=policy)
    variations = [{}, {"x_permutation_average": True}, {"questions": {"colour": COLOUR, "other": {"type": "noul"}}}]
    answers = [post(url, body(png("red")) | each).json()["answers"]["colour"] for each in variations]
    assert [answer.get("x_accepted") for answer in answers] == [True, None, None]


def test_waiting_requests_share_a_pass_and_the_queue_is_bounded(start):
    url = start(model := Gated(), queue_size=5)
    with ThreadPoolExecutor(8) as pool:
        first = pool.submit(post, url, body(state="first"))
        assert model.entered.wait(60)
        with pytest.raises(httpx.ReadTimeout):
            post(url, body(state="gone"), timeout=0.5)
        wait_until(lambda: metric(url, "eojev_queued") == 1)
        colours = {"red": "#f00", "bad": "#000", "green": "#0f0", "blue": "#00f"}
        others = {state: pool.submit(post, url, body(png(colour), state=state)) for state, colour in colours.items()}
        wait_until(lambda: metric(url, "eojev_queued") == 5)
        full = post(url, body())
        model.gate.set()
    assert (full.status_code, int(full.headers["Retry-After"]) >= 1) == (429, True)
    assert (first.result().status_code, others.pop("bad").result().status_code) == (200, 422)
    assert [each.result().json()["answers"]["colour"]["choice"] for each in others.values()] == list(others)
    assert max(map(len, model.batches)) > 1
    assert not any("gone" in batch for batch in model.batches)


def test_a_policy_marks_only_the_questions_that_it_certified(start, tmp_path):
    task = TASK | {"state": "At {gsd} m."}
    results = eojev.run(
        write_raster(tmp_path / "a.tif", ground()), task, model=ChannelModel(), out=tmp_path / "run", tile=50
    )
    url = start(ChannelModel(), policy=eojev.calibrate(results, threshold=0.9))
    questions = {"renamed": COLOUR, "colour": COLOUR | {"instructions": "Darkest?"}}

    def verdicts(colour, state="At 10 m."):
        return [
            each.get("x_accepted")
            for each in post(url, body(png(colour), state=state, questions=questions)).json()["answers"].values()
        ]

    assert [verdicts("red"), verdicts("grey"), verdicts("red", "At night.")] == [
        [True, None],
        [False, None],
        [None, None],
    ]


def test_another_address_needs_a_key_or_an_opt_out(monkeypatch):
    monkeypatch.delenv("EOJEV_API_KEY", raising=False)
    with pytest.raises(DecisionError, match="set EOJEV_API_KEY"):
        command("serve", "--host", "0.0.0.0")


def test_a_model_that_only_chooses_and_a_head_with_no_model_are_served(matcher, encoder, tmp_path, monkeypatch):
    scene = write_raster(tmp_path / "scene.tif", ground(16, 16))
    labels = {f"r{row}_c{col}": ["red", "green"][col % 2] for row in range(4) for col in range(4)}
    eojev.teach(eojev.run(scene, TASK, fast=True, encoder=encoder, tile=4), labels, features=["colour"]).save(
        tmp_path / "head"
    )
    started = []
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: started.append(server))
    command("serve", "--port", 0, "--model", matcher)
    command("serve", "--port", 0, "--head", tmp_path / "head")
    assert len(started) == 2
