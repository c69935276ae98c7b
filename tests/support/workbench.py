"""The workbench as a command, as its page, and as the requests that the page makes."""

import contextlib
import subprocess
import sys
import time
import uuid

import httpx

CURRENT_CHIP = "() => !document.querySelector('#pad').disabled && document.querySelector('#chip').textContent"


@contextlib.contextmanager
def review_command(run, *arguments, **options):
    """Yields the process and the link that it prints. It is killed at the end, with no chance to tidy up."""
    command = [sys.executable, "-m", "eojev", "review", str(run), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def current_chip(tab):
    """Its id, once it can be labelled."""
    return tab.evaluate(CURRENT_CHIP) or tab.wait_for_function(CURRENT_CHIP).json_value()


def label_by_key(tab, key_for, count):
    """Returns the ids."""
    ids = []
    for _ in range(count):
        ids.append(current_chip(tab))
        tab.keyboard.press(key_for(ids[-1]))
    return ids


class Client:
    def __init__(self, url, question):
        self.http, self.question = httpx.Client(base_url=url, trust_env=False, timeout=120), question

    def get(self, path, **query):
        return self.http.get(path, params={"question": self.question} | query)

    def post(self, path, **body):
        return self.http.post(path, json=body)

    def status(self):
        """Once the worker has caught up."""
        while (status := self.get("status").json())["isBusy"]:
            time.sleep(0.01)
        assert status["problem"] is None
        return status

    def upcoming(self):
        self.status()
        return self.post("upcoming", question=self.question).json()["asks"]

    def label(self, chips, label, step="teach", **fields):
        body = {
            "question": self.question,
            "draw": "random" if step == "audit" else "picked",
            "request": uuid.uuid4().hex,
        }
        return self.post("label", chips=chips, label=label, step=step, **body | fields)

    def undo(self, step="teach"):
        return self.post("undo", step=step, request=uuid.uuid4().hex)

    def audit(self, label_for, count):
        """`label_for` takes an ask. Returns those that were labelled."""
        done = []
        self.status()
        while len(done) < count and (asks := self.post("upcoming", question=self.question).json()["asks"]):
            for ask in asks[: count - len(done)]:
                self.label([ask["chip"]], label_for(ask), "audit", question=ask["question"]).raise_for_status()
                done.append(ask)
        return done

    def download(self, name, folder):
        self.post("write", name=name).raise_for_status()
        (folder / name).write_bytes(self.get("file", name=name).raise_for_status().content)
        return folder / name
