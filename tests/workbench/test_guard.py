import http.client
from urllib.parse import urlsplit

import psutil
import pytest


@pytest.fixture
def status_of(run, start):
    """Sends a path exactly as it is given. `{}` stands for the token."""
    link = urlsplit(start(run)[0].url)

    def send(path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection(link.hostname, link.port)
        connection.request(method, path.format(link.path.strip("/")), body, headers)
        return connection.getresponse().status

    send.port = link.port
    return send


def test_it_listens_on_this_machine_alone(status_of):
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == status_of.port] == ["127.0.0.1"]


def test_it_needs_its_token_its_host_and_its_origin(status_of):
    assert status_of("/{}/") == status_of("/{}/", Host="localhost:8000") == 200
    for path in ("/", "/status?question=colour", "/wrong/", "/%C3%A9/", "/assets/page.css"):
        assert status_of(path) == 403
    for host in ("example.org", "127.0.0.1.example.org", ""):
        assert status_of("/{}/", Host=host) == 403
    for origin in ("http://example.org", "null", "http://127.0.0.1:1"):
        assert status_of("/{}/teach-again", "POST", Origin=origin) == 403
    assert status_of("/{}/teach-again", "POST", Origin=f"http://127.0.0.1:{status_of.port}") == 200
    assert status_of("/{}/teach-again") == 405


def test_no_request_names_a_file(status_of, run):
    assert status_of("/{}/assets/workbench/main.js") == 200
    for name in ("../__init__.py", "%2e%2e/__init__.py", str(run / "manifest.json"), "review.html"):
        assert status_of(f"/{{}}/assets/{name}") == 404
        assert status_of(f"/{{}}/file?name={name}") == 409
        assert status_of("/{}/write", "POST", f'{{"name": "{name}"}}') == 409


def test_bad_requests_are_refused_and_store_nothing(status_of, run, start):
    assert status_of("/{}/label", "POST", "not json") == 400
    assert status_of("/{}/label", "POST", **{"Content-Length": str(2**30)}) == 413
    for query in ("card?chip=400", "card?chip=-1", "status?question=other", "imagery?sheet=0&view=0&zoom=999"):
        assert status_of(f"/{{}}/{query}") == 400
    _, client = start(run)
    refused = [
        ([400], "red", {}),
        ([], "red", {}),
        ([1], "purple", {}),
        ([1], " ", {}),
        ([1], "red", {"draw": "random"}),
    ]
    assert [client.label(chips, label, **fields).status_code for chips, label, fields in refused] == [400] * 5
    assert client.status()["labels"] == 0
