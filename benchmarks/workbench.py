"""The workbench as a person meets it, in Chromium on the same cores: on a granule, and on a million chips.

    python -m benchmarks.workbench EUROSAT WORK [granule] [million]

It uses the granule that `benchmarks.encoder` left in WORK, and leaves the million there, which take 5 GB of disk.
EuroSAT's own labels stand in for the person.
"""

import argparse
import contextlib
import functools
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import eojev
from benchmarks.granule import CHIPS_ACROSS, granule_layout
from benchmarks.million import build_index, write_copies
from eojev.store.folder import RunFolder
from tests.support.browser import LAPTOP, chromium
from tests.support.workbench import Client, current_chip, label_by_key, review_command

KEYS = "1234567890"
SECONDS_A_LABEL = 1.0
OPENINGS = 5

# Milliseconds from the next key to the next chip, to the label being on disk, and to the map of a head that has it.
TIME_A_LABEL = """async () => {
  const { state } = await import("./assets/workbench/state.js");
  const text = (id) => document.getElementById(id).textContent;
  const [chip, labels] = [text("chip"), state.labelsVersion];
  window.timing = (async () => {
    const pressed = await new Promise((done) => addEventListener("keydown", done, { once: true, capture: true }));
    const until = async (holds) => {
      do await new Promise(requestAnimationFrame); while (!holds());
      return performance.now() - pressed.timeStamp;
    };
    const isLearned = () => state.labelsVersion > labels && !state.status.progress.cover.isLearning;
    const painted = () => Number(document.getElementById("map").dataset.answers);
    const mapped = until(isLearned)
      .then(() => state.answersVersion)
      .then((version) => until(() => painted() >= version));
    const moved = until(() => text("chip") && text("chip") !== chip);
    return Promise.all([moved, until(() => text("saved") === "All labels saved"), mapped]);
  })();
}"""
COUNT_FRAMES = """() => {
  window.frameTimes = [];
  const count = (time) => frameTimes.push(time) && requestAnimationFrame(count);
  requestAnimationFrame(count);
}"""


class Truth:
    def __init__(self, eurosat: Path) -> None:
        files, layout = granule_layout(eurosat)
        _, classes = np.unique([file.parent.name for file in files], return_inverse=True)
        self._classes = classes[layout % len(files)].reshape(CHIPS_ACROSS, CHIPS_ACROSS)

    def option(self, id: str) -> int:
        row, col = (int(number) % CHIPS_ACROSS for number in re.findall(r"\d+", id))
        return int(self._classes[row, col])

    def key(self, id: str) -> str:
        return KEYS[self.option(id)]


@contextlib.contextmanager
def opened(browser, run: Path) -> Iterator[tuple]:
    """A new workbench's tab, client and process, and the seconds from the command to a chip and a whole map."""
    shutil.rmtree(RunFolder(run).workbench_folder, ignore_errors=True)
    with browser.new_context(viewport=LAPTOP) as context:
        tab = context.new_page()
        tab.set_default_timeout(300_000)
        start = time.perf_counter()
        with review_command(run, "--no-browser") as (process, url):
            tab.goto(url)
            current_chip(tab)
            tab.wait_for_function("() => !document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')")
            yield tab, Client(url, "cover"), psutil.Process(process.pid), time.perf_counter() - start


def time_labels(tab, truth: Truth, count: int) -> str:
    timings = []
    for _ in range(count):
        id = current_chip(tab)
        tab.evaluate(TIME_A_LABEL)
        start = time.perf_counter()
        tab.keyboard.press(truth.key(id))
        timings.append(tab.evaluate("window.timing"))
        time.sleep(max(0, SECONDS_A_LABEL - (time.perf_counter() - start)))
    figures = zip(("next chip", "on disk", "map"), np.median(timings, 0), np.max(timings, 0), strict=True)
    return "; ".join(f"{name} {median:,.0f} ms (at worst {worst:,.0f})" for name, median, worst in figures)


def time_panning(tab) -> str:
    tab.evaluate(COUNT_FRAMES)
    for _ in range(6):
        tab.mouse.move(800, 400)
        tab.mouse.down()
        tab.mouse.move(330, 330, steps=30)
        tab.mouse.up()
    gaps = np.diff(tab.evaluate("frameTimes.splice(0)"))
    gaps = gaps[gaps > 0]
    return f"{1000 / gaps.mean():.0f} frames a second, the slowest {gaps.max():.0f} ms"


def timed(what: str, action) -> None:
    start = time.perf_counter()
    action()
    print(f"{what}: {time.perf_counter() - start:.1f} s", flush=True)


def certify(tab, client: Client, truth: Truth) -> None:
    """Until the meter says to stop."""
    tab.click("#open-freeze")
    timed(
        "freezing, to the audit's first chip",
        lambda: (tab.click("#freeze"), tab.wait_for_selector("#why:text('random')")),
    )
    while (meter := client.status()["progress"]["cover"]["meter"])["state"] in ("go on", "certified"):
        label_by_key(tab, truth.key, 20)
    print(f"the meter after {meter['labels']} labels: {meter['coverage']:.0%}. {meter['advice']}")
    timed("the meter, after a label", lambda: (label_by_key(tab, truth.key, 1), time.sleep(0.1), client.status()))
    timed("stopping, to the accepted chips", lambda: (tab.click("#stop"), tab.wait_for_selector("#tally")))


def granule(browser, truth: Truth, work: Path) -> None:
    run = work / "granule"
    with opened(browser, run) as (tab, client, _, seconds):
        print(f"a granule opens in {seconds:.1f} s")
        label_by_key(tab, truth.key, 20)
        print(f"labels 21 to 50: {time_labels(tab, truth, 30)}", flush=True)
        label_by_key(tab, truth.key, 120)
        print(f"labels 171 to 200: {time_labels(tab, truth, 30)}", flush=True)
        print(f"the page's scores: {client.status()['progress']['cover']}")
        certify(tab, client, truth)
    with eojev.review(run, browser=False) as workbench:
        results = workbench.results()
    rows = results.to_pandas()
    is_wrong = rows["answer"] != np.array(results.questions["cover"].keys)[rows["id"].map(truth.option)]
    accepted = rows["accepted"].astype(bool)
    print(
        f"truly right: {1 - is_wrong.mean():.1%}; accepted {accepted.mean():.1%}, {is_wrong[accepted].mean():.1%} wrong"
    )

    with opened(browser, run) as (tab, client, _, _):
        options = results.questions["cover"].keys
        some = rows.sample(970, random_state=0)
        for option, own in some.groupby(some["id"].map(truth.option)):
            client.label(own["chip"].tolist(), options[option]).raise_for_status()
        client.status()
        tab.reload()
        print(f"labels 971 to 1,000: {time_labels(tab, truth, 30)}", flush=True)


def million(browser, truth: Truth, work: Path) -> None:
    run = work / "million"
    if not run.exists():
        write_copies(eojev.open_run(work / "granule"), RunFolder(run))
        build_index(run)
    openings = []
    for _ in range(OPENINGS):
        with opened(browser, run) as (*_, seconds):
            openings.append(seconds)
    print(f"a million open in {np.median(openings):.1f} s ({min(openings):.1f} to {max(openings):.1f})")
    with opened(browser, run) as (tab, client, process, _):
        label_by_key(tab, truth.key, 100)
        client.status()
        print(f"labels 101 to 103: {time_labels(tab, truth, 3)}", flush=True)
        client.status()
        tab.keyboard.press("Shift+Z")
        for zoom in ("close", "middle", "far"):
            print(f"panning, {zoom}: {time_panning(tab)}", flush=True)
            for _ in range(3):
                tab.click(".leaflet-control-zoom-out")
                tab.wait_for_timeout(400)
        timed("lookalikes", functools.partial(client.get, "lookalikes", chip=123_456))
        certify(tab, client, truth)
        print(f"the server's memory: {process.memory_info().rss / 2**30:.1f} GiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eurosat", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=["granule", "million"])
    arguments = parser.parse_args()
    with chromium() as browser:
        for case in arguments.cases:
            {"granule": granule, "million": million}[case](browser, Truth(arguments.eurosat), arguments.work)


if __name__ == "__main__":
    main()
