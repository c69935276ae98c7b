import contextlib
import json
import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LAPTOP = {"width": 1366, "height": 680}


@contextlib.contextmanager
def chromium():
    """The system's own."""
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium or google-chrome on the PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET, chromium_sandbox=not is_root)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab with no network. Any request fails the test."""
    with _watched_tab(browser, offline=True) as tab:
        yield tab


@pytest.fixture
def tab(browser):
    """One for the workbench. A request to anything else fails the test."""
    with _watched_tab(browser, offline=False) as tab:
        yield tab


@contextlib.contextmanager
def _watched_tab(browser, offline):
    """A script error or a dialog fails the test too, also in a further tab."""
    faults = []

    def check(request):
        if request.url.startswith("http") and (offline or not request.url.startswith("http://127.0.0.1:")):
            faults.append(request.url)

    with browser.new_context(offline=offline, viewport=LAPTOP) as context:
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on("request", check)
        yield context.new_page()
    assert not faults, faults


def saved(page, path):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    download.value.save_as(path)
    return path


def queue_of(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text())[1])["chips"]
