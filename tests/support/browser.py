import json
import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page():
    """A tab in the system's Chromium. A script error, a dialog or a network request fails the test."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium or google-chrome on the PATH")
    faults = []
    with sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET, chromium_sandbox=not is_root)
        tab = browser.new_context(offline=True).new_page()
        tab.on("pageerror", faults.append)
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        yield tab
        browser.close()
    assert not faults


def saved(page, path):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    download.value.save_as(path)
    return path


def queue_of(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text())[1])["chips"]
