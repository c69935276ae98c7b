"""No client can take all of the server's memory, block the others, or leave work behind."""

import asyncio
import contextlib
import gc
import gzip
import io
import json
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image

from d3_runtime import ImageError, stop_if_unwanted
from d3_runtime.server import admission, connections, receiving, service
from d3_runtime.server.pixels import PixelBudget
from eojev.asking import serving, uploads
from eojev.imagery.files import open_bytes
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.serving import Gated, body, metric, png, post, wait_until
from tests.support.serving import start as start

MIB = 2**20


@pytest.fixture
def connect(start):
    """Opens a connection and sends it some bytes. It is closed before the server stops."""
    with contextlib.ExitStack() as stack:

        def connect(url, sent=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60))
            connection.sendall(sent)
            return connection

        yield connect


def head(length):
    return b"POST /v1/systemone HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n" % length


def on_the_wire(request):
    content = json.dumps(request).encode()
    return head(len(content)) + content


def status_of(connection):
    """None if the server closed it without a reply."""
    try:
        reply = connection.recv(4096)
    except ConnectionError:
        return None
    return int(reply.split()[1]) if reply else None


def empty_tiff(side, bands=3, dtype="uint16", **layout):
    """Only a header, however large the raster is."""
    with rasterio.MemoryFile() as memory:
        memory.open(driver="GTiff", width=side, height=side, count=bands, dtype=dtype, sparse_ok=True, **layout).close()
        return memory.read()


def test_large_requests_wait_undecoded_while_small_ones_pass(start, monkeypatch):
    monkeypatch.setattr(service, "MOST_REQUEST_PIXELS", 25_000)
    monkeypatch.setattr(service, "SMALL_REQUEST_PIXELS", 100)
    decoded = []
    monkeypatch.setattr(serving, "open_bytes", lambda data: decoded.append(data) or open_bytes(data))
    model = Gated()
    url = start(model)
    half = png("red", (100, 50))
    with ThreadPoolExecutor(8) as pool:
        replies = [pool.submit(post, url, body(half, half)) for _ in range(5)]
        wait_until(lambda: metric(url, "eojev_queued") == 5)
        replies.append(pool.submit(post, url, body(png("red"))))
        wait_until(lambda: png("red") in decoded and decoded.count(half) >= 4)
        held = (decoded.count(half), metric(url, "eojev_pixels"))
        model.gate.set()
    assert held == (4, 20_064)
    assert [reply.result().status_code for reply in replies] == [200] * 6
    assert metric(url, "eojev_pixels") == 0


def test_room_for_pixels_is_given_in_order_and_not_kept_for_those_who_left():
    async def order_of_entry():
        budget = PixelBudget(10)
        entered = []

        async def enter(pixels):
            async with budget.room_for(pixels):
                entered.append(pixels)

        async with budget.room_for(6):
            leaving, *staying = [asyncio.create_task(enter(pixels)) for pixels in (9, 50, 1)]
            await asyncio.sleep(0)
            leaving.cancel()
            await asyncio.wait([leaving])
            assert not entered
        await asyncio.gather(*staying)
        return entered, budget.held

    assert asyncio.run(order_of_entry()) == ([50, 1], 0)


def test_a_raster_weighs_what_it_unpacks_to():
    assert uploads.weigh_uploads([png("red", (30, 20)), empty_tiff(256, tiled=True)]) == 600 + 256**2
    assert uploads.weigh_uploads([empty_tiff(256, bands=40, tiled=True)]) == 10 * 256**2
    rotated = Affine.translation(500_000, 5_000_000) @ Affine.rotation(45) @ Affine.scale(10, -10)
    assert uploads.weigh_uploads([empty_tiff(256, crs="EPSG:32633", transform=rotated)]) >= 2 * 256**2


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (lambda: [empty_tiff(4100)] * 2, "pixels in all"),
        (lambda: [empty_tiff(4000, bands=100, tiled=True)], "fewer bands"),
        (lambda: [empty_tiff(16, tiled=True, blockxsize=8192, blockysize=8192)], "smaller tiles"),
        (lambda: [empty_tiff(1, bands=2000)], "2,000 bands"),
        (lambda: [b"GIF89a"], "damaged GIF"),
        (lambda: [b"junk"], "not a GeoTIFF"),
        (lambda: [b""], "empty"),
    ],
)
def test_files_are_refused_by_their_headers(files, reason):
    with pytest.raises(ImageError, match=reason):
        uploads.weigh_uploads(files())


def test_only_the_first_frame_of_a_gif_is_decoded(start, monkeypatch):
    monkeypatch.delattr("eojev.imagery.files.FileRaster")
    file = io.BytesIO()
    Image.new("RGB", (8, 8), "blue").save(file, "gif", save_all=True, append_images=[Image.new("RGB", (8, 8), "red")])
    assert post(start(ChannelModel()), body(file.getvalue())).json()["answers"]["colour"]["choice"] == "blue"


def test_json_that_would_swell_in_memory_is_refused(start):
    url = start(ChannelModel())
    for state, reason in [([[]] * 600_000, "brackets"), ("a" * 9 * MIB, "MiB of text")]:
        reply = post(url, body(state=state))
        assert (reply.status_code, reason in reply.text) == (422, True)
    assets = {f"<{number}>": {"part": "file"} for number in range(32)}
    repeated = post(url, None, data={"request": json.dumps(body(assets=assets))}, files={"file": bytes(3 * MIB)})
    assert repeated.status_code == 413


def test_a_failed_request_frees_its_pixels_without_a_garbage_collection(start, monkeypatch):
    made = []

    def fail(scene):
        pixels = np.zeros(8)
        made.append(weakref.ref(pixels))
        raise ImageError("cut short")

    monkeypatch.setattr(serving, "whole_picture", fail)
    url = start(ChannelModel())
    gc.disable()
    try:
        assert post(url, body(png("red"))).status_code == 422
        wait_until(lambda: made[0]() is None, 10)
    finally:
        gc.enable()


def test_waiting_bodies_count_as_decompressed_and_leave_room_for_small_ones(start, monkeypatch):
    monkeypatch.setattr(admission, "LARGE_BODIES_BYTES", MIB)
    model = Gated()
    url = start(model)
    padded = json.dumps(body(png("red") + bytes(2 * MIB))).encode()
    compressed = {"content": gzip.compress(padded), "headers": {"Content-Encoding": "gzip"}}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, url, None, **compressed)
        assert model.entered.wait(60)
        refused = [post(url, None, **compressed), post(url, None, content=padded)]
        small = pool.submit(post, url, body())
        wait_until(lambda: metric(url, "eojev_queued") == 2)
        model.gate.set()
    assert [reply.status_code for reply in [first.result(), small.result(), *refused]] == [200, 200, 429, 429]
    assert post(url, None, **compressed).status_code == 200


def test_stalled_uploads_hold_no_place_and_give_up_their_memory(start, connect, monkeypatch):
    monkeypatch.setattr(receiving, "MOST_ARRIVING_BYTES", 10_000)
    monkeypatch.setattr(receiving, "SECONDS_OF_SILENCE", 100)
    url = start(ChannelModel(), queue_size=1)
    heavy = connect(url, head(20_000) + bytes(9_000))
    connect(url, head(20_000) + bytes(990))
    wait_until(lambda: metric(url, "eojev_arriving_bytes") == 9_990)
    assert post(url, body()).status_code == 200
    assert status_of(heavy) == 429
    assert metric(url, "eojev_arriving_bytes") == 990


@pytest.mark.parametrize(
    ("sent", "status"),
    [(b"", None), (b"POST /v1/systemone HTTP/1.1\r\nX: ", None), (head(10**6), 408), (head(10**9), 413)],
    ids=["nothing", "headers", "body", "refused body"],
)
@pytest.mark.parametrize("drips", [False, True])
def test_a_client_that_stalls_or_drips_is_cut_off(start, connect, monkeypatch, sent, status, drips):
    monkeypatch.setattr(receiving, "SECONDS_OF_SILENCE", 0.3)
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 0.3)
    connection = connect(start(ChannelModel()), sent)

    def is_cut_off():
        try:
            connection.sendall(b"a")
        except OSError:
            return True
        return False

    if drips:
        wait_until(is_cut_off, 30)
    else:
        assert status_of(connection) == status


def test_a_request_may_take_longer_than_its_headers_and_body_may(start, connect, monkeypatch):
    monkeypatch.setattr(receiving, "SECONDS_OF_SILENCE", 0.3)
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 0.3)
    assert status_of(connect(start(ChannelModel(delay=0.7)), on_the_wire(body()))) == 200


def test_a_new_connection_takes_the_place_of_a_silent_one(start, connect, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 3)
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 100)
    model = Gated()
    url = start(model)
    waiting = connect(url, on_the_wire(body()))
    assert model.entered.wait(60)
    silent = [connect(url) for _ in range(2)]
    newest = connect(url, on_the_wire(body()))
    assert status_of(silent[0]) is None
    model.gate.set()
    assert [status_of(waiting), status_of(newest)] == [200, 200]


def test_short_and_long_requests_take_turns(start, connect):
    model = Gated()
    model.batch_size = 1
    url = start(model)
    long = "long " * 2000
    waiting = []
    for state in [long, long, long, "short", "short", "short"]:
        waiting.append(connect(url, on_the_wire(body(png("red"), state=state))))
        assert model.entered.wait(60)
    wait_until(lambda: metric(url, "eojev_pixels") == 6 * 64)
    post(url, body(png("red"), questions={}))  # It fails in decoding, after the others have been decoded.
    model.gate.set()
    assert list(map(status_of, waiting)) == [200] * 6
    assert [state for (state,) in model.batches][:4] == [long, "short", long, "short"]


def test_decoding_stops_when_its_client_leaves_and_keeps_its_room_until_then(start, connect, monkeypatch):
    rendered = []
    may_go_on = threading.Event()

    def render_until_stopped(scene):
        rendered.append(scene)
        try:
            wait_until(stop_if_unwanted)
        finally:
            assert may_go_on.wait(60)

    monkeypatch.setattr(serving, "whole_picture", render_until_stopped)
    model = ChannelModel()
    url = start(model)
    connection = connect(url, on_the_wire(body(png("red"), png("blue"))))
    wait_until(lambda: rendered)
    connection.close()
    held = metric(url, "eojev_pixels")
    may_go_on.set()
    wait_until(lambda: metric(url, "eojev_queued") == 0)
    assert (held, metric(url, "eojev_pixels"), len(rendered), model.calls) == (128, 0, 1, 0)
    assert metric(url, 'eojev_requests_total{status="499"}') == 1


def test_the_model_learns_that_a_client_has_left(start, connect, model, monkeypatch):
    passes = []

    def forward_until_stopped(prompts):
        passes.append(prompts)
        wait_until(stop_if_unwanted)

    url = start(model)
    with monkeypatch.context() as patch:
        patch.setattr(model, "_forward", forward_until_stopped)
        connection = connect(url, on_the_wire(body(questions=dict.fromkeys(map(str, range(256)), COLOUR))))
        wait_until(lambda: passes)
        connection.close()
        wait_until(lambda: metric(url, "eojev_queued") == 0, 30)
    assert len(passes) == 1
    assert post(url, TASK).json()["answers"] == model.system_one(**TASK)["answers"]
