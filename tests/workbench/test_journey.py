"""The page in a real browser."""

import os
import shutil
import signal
import zipfile

import numpy as np
import pyogrio
from PIL import Image
from playwright.sync_api import expect

import eojev
from tests.support.commands import command
from tests.support.landscape import TILE, layout, paint
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import write_raster
from tests.support.workbench import Client, current_chip, label_by_key, review_command
from tests.workbench.conftest import GRID, TRUTH, key_for, teach_some

expect.set_options(timeout=30_000)

COLOURS_ON_THE_MAP = """() => {
  const pixelsOf = (canvas) => new Uint32Array(canvas.getContext("2d").getImageData(0, 0, 256, 256).data.buffer);
  const canvases = [...document.querySelectorAll(".leaflet-answers-pane canvas")];
  const pixels = canvases.flatMap((canvas) => [...new Set(pixelsOf(canvas))]);
  return new Set(pixels.filter(Boolean)).size;
}"""


def colours_on_the_map(tab, count):
    """Each class has two, with its edges."""
    tab.wait_for_function(f"() => ({COLOURS_ON_THE_MAP})() === {count}")


def saved_labels(tab, workbench):
    expect(tab.locator("#saved")).to_have_text("All labels saved")
    rows = workbench.results().to_pandas().dropna(subset="label")
    return dict(zip(rows["id"], rows["label"], strict=True))


def download_all(tab, folder):
    tab.click("#finish-downloads")
    tab.wait_for_selector("#files button")
    for button in tab.locator("#files button").all():
        with tab.expect_download() as download:
            button.click()
        download.value.save_as(folder / download.value.suggested_filename)
    tab.keyboard.press("Escape")


def do_the_same_by_commands(run, files, folder):
    command("teach", run, "--labels", files / "teach-labels.csv", "-o", folder / "head.safetensors")
    command("apply", run, "--head", folder / "head.safetensors")
    command("calibrate", run, "--labels", files / "audit-labels.csv", "--max-error", 0.2, "-o", folder / "policy.json")
    command("apply", run, "--policy", folder / "policy.json", "--labels", files / "labels.csv")
    command("evaluate", run, "--labels", files / "audit-labels.csv", "-o", folder / "report.html")
    command("export", run, "-o", folder / "results.csv")


def test_from_the_first_label_to_the_files_that_the_commands_give(tab, run, start, tmp_path):
    twin = shutil.copytree(run, tmp_path / "commands/map")
    workbench, client = start(run)
    tab.goto(workbench.url)
    label_by_key(tab, key_for, 3)
    expect(tab.locator("#why")).to_contain_text("variety")
    label_by_key(tab, key_for, 17)
    client.status()
    label_by_key(tab, key_for, 8)
    expect(tab.locator("#why")).to_contain_text("unsure")
    expect(tab.locator("#score")).to_have_text("100% held-out accuracy")
    colours_on_the_map(tab, 6)
    tab.click("#classes button:has-text('green')")
    colours_on_the_map(tab, 2)

    tab.click("#open-freeze")
    tab.fill("#max-error", "20")
    tab.keyboard.press("Enter")
    expect(tab.locator("#why")).to_have_text("Drawn at random")
    colours_on_the_map(tab, 0)
    assert "%" not in tab.inner_text("#labeller")
    first = current_chip(tab)
    for key in ("ArrowRight", "?", "Backspace"):  # It cannot be skipped, and a slip can be undone.
        tab.keyboard.press(key)
    assert current_chip(tab) == first
    label_by_key(tab, lambda id: "?" if TRUTH[id] == "blue" else key_for(id), 70)
    expect(tab.locator("#meters")).to_contain_text("67 labels counted")
    expect(tab.locator("#meters")).to_contain_text("Certified.")

    tab.click("#stop")
    expect(tab.locator("#certificate")).to_contain_text("at most 20%")
    expect(tab.locator("#why")).to_have_text("Not accepted: its class was mostly wrong in the audit")
    settled = label_by_key(tab, key_for, 3)
    assert [saved_labels(tab, workbench)[id] for id in settled] == ["blue"] * 3
    client.label(np.flatnonzero(GRID.ravel() == "B").tolist(), "blue", "finish").raise_for_status()
    expect(tab.locator("#settled")).to_contain_text("0 of")
    tab.reload()
    expect(tab.locator("#pictures")).to_contain_text("No chip is left")

    files, expected = tmp_path / "files", twin.parent
    download_all(tab, files)
    do_the_same_by_commands(twin, files, expected)
    for name in ("head.safetensors", "policy.json", "report.html", "results.csv"):
        assert (files / name).read_bytes() == (expected / name).read_bytes(), name
    assert pyogrio.read_arrow(files / "results.gpkg")[1].equals(pyogrio.read_arrow(twin / "results.gpkg")[1])
    with zipfile.ZipFile(files / "rasters.zip") as rasters:
        assert {name: rasters.read(name) for name in rasters.namelist()} == {
            path.name: path.read_bytes() for path in twin.glob("*.tif")
        }

    tab.click("#finish .open-void")
    tab.click("#teach-again")
    expect(tab.locator("#certificate")).to_contain_text("Certificate void")
    assert workbench.results().policy is None


def test_a_box_a_click_and_lookalikes_by_pointer_and_by_keyboard(tab, run, start):
    workbench, _ = start(run)
    tab.goto(workbench.url)
    current_chip(tab)
    frame = tab.locator("#map").bounding_box()
    x, y = frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2
    chip = 8 * 2**1.75  # pixels on the screen
    tab.click("#box-tool")
    tab.mouse.move(x - 2 * chip, y - chip)
    tab.mouse.down()
    tab.mouse.move(x, y, steps=3)
    tab.mouse.up()
    expect(tab.locator("#why")).to_contain_text("2 chips selected")
    tab.keyboard.press("1")
    assert saved_labels(tab, workbench) == {"r9_c8": "red", "r9_c9": "red"}
    tab.keyboard.press("Backspace")
    expect(tab.locator("#last")).to_contain_text("Took back the label of 2 chips")
    assert saved_labels(tab, workbench) == {}

    tab.route("**/ask?*", lambda _: None)  # The reply is held up.
    tab.mouse.click(x + 1.5 * chip, y + 0.5 * chip)
    tab.keyboard.press("3")  # too early for the new chip, and not meant for the old
    tab.unroute("**/ask?*")
    expect(tab.locator("#chip")).to_have_text("r10_c11")
    expect(tab.locator("#coordinates")).to_contain_text("15.01")
    expect(tab.locator(".leaflet-control-scale")).to_have_text("200 m")
    tab.keyboard.press("Shift+L")
    expect(tab.locator(".cell")).to_have_count(48)
    for key in ("Space", "ArrowRight", "ArrowRight", "Space", key_for("r10_c11")):
        tab.keyboard.press(key)
    labels = saved_labels(tab, workbench)
    assert len(labels) == 2 and "r10_c11" in labels

    for key in ("Escape", "Shift+M", "Shift+Enter", "ArrowRight", "ArrowDown", "Shift+Enter"):
        tab.keyboard.press(key)
        tab.wait_for_selector(".leaflet-pan-anim", state="detached")
    expect(tab.locator("#why")).to_contain_text("9 chips selected")


def test_a_kill_a_reload_and_a_second_tab_lose_nothing(tab, run, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened')
    opener.chmod(0o755)
    with review_command(run, env=os.environ | {"BROWSER": str(opener)}) as (_, url):
        tab.goto(url)
        given = label_by_key(tab, key_for, 3)
        expect(tab.locator("#saved")).to_have_text("All labels saved")
        assert (tmp_path / "opened").read_text().strip() == url
        tab.route("**/label", lambda route: route.abort())
        given += label_by_key(tab, key_for, 1)
        expect(tab.locator("#saved")).to_have_text("1 label not saved yet")
    tab.unroute("**/label")
    expect(tab.locator("#trouble")).to_contain_text("has stopped")
    expect(tab.locator("#unclear")).to_be_disabled()

    with review_command(run, "--no-browser") as (process, new_url):
        assert new_url != url
        tab.goto(new_url)
        expect(tab.locator("#saved")).to_have_text("All labels saved")
        assert Client(new_url, "colour").status()["labels"] == 4
        second = tab.context.new_page()
        second.goto(new_url)
        for id in reversed(given[2:]):
            current_chip(second)
            second.keyboard.press("Backspace")
            expect(second.locator("#chip")).to_have_text(id)
            second.reload()
        assert Client(new_url, "colour").status()["labels"] == 2
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


def test_two_tabs_of_one_audit_keep_to_its_order(tab, run, start):
    workbench, client = start(run)
    teach_some(client)
    client.post("freeze").raise_for_status()
    second = tab.context.new_page()
    for each in (tab, second):
        each.goto(workbench.url)
    assert current_chip(tab) == current_chip(second)
    label_by_key(tab, key_for, 2)
    expect(second.locator("#chip")).to_have_text(current_chip(tab))


def test_numbers_several_questions_and_markup_in_a_notebooks_frame(tab, start, serve, tmp_path):
    nasty = "</script><img src=x onerror=alert(1)>{{7*7}}"
    questions = {
        nasty: {"type": "choice", "instructions": nasty, "criteria": [nasty, "=1+1"]},
        "mass": {"type": "number", "unit": nasty, "edges": [0, 100, 300]},
    }
    pixels = paint(layout("RGB", 6, 6))
    dates = {name: write_raster(tmp_path / f"{name}.tif", pixels[::step]) for name, step in (("pre", 1), ("post", -1))}
    task = {"state": nasty, "questions": questions}
    results = eojev.run(dates, task, model=ChannelModel(), out=tmp_path / "<b>run", tile=TILE)
    workbench, client = start(results, "mass")
    (tmp_path / "notebook.html").write_text(workbench._repr_html_())
    tab.goto(f"{serve(tmp_path)}/notebook.html")
    page = tab.frames[1]
    page.click("#question")
    assert page.inner_text("#question") == page.locator("#classes .name").first.inner_text() == nasty
    assert page.inner_text("h1") == "<b>run"
    current_chip(page)
    tab.keyboard.press("Shift+B")
    assert (page.locator("figcaption").last.inner_text(), page.input_value("#views")) == ("around it: pre", "pre")
    tab.keyboard.press("2")

    page.select_option("#questions", "mass")
    for number in range(5):
        current_chip(page)
        tab.keyboard.type(f"{number}0\n")
    current_chip(page)
    tab.keyboard.type("7")
    page.click("#open-freeze")  # The number is kept without Enter.
    page.click("#freeze")
    expect(page.locator("#why")).to_have_text("Drawn at random")
    assert client.status()["labels"] == 6
    for _ in range(4):
        current_chip(page)
        tab.keyboard.type("25\n" if page.inner_text("#question") == "mass" else "1")
    page.click("#stop")
    expect(page.locator("#certificate")).to_have_text("Not certified")
    labels = eojev.apply(results, labels=client.download("labels.csv", tmp_path)).labels["label"].to_pylist()
    assert len(labels) == 11
    assert set(labels) == {"=1+1", nasty, "0", "10", "20", "30", "40", "7", "25"}


def test_a_run_with_no_geography_is_a_grid(tab, start, tmp_path):
    for number, tile in enumerate(np.split(paint(GRID[:3].reshape(1, -1)), 60, axis=2)):
        Image.fromarray(tile.transpose(1, 2, 0)).save(tmp_path / f"{number:02}.png")
    workbench, _ = start(eojev.run(str(tmp_path / "*.png"), TASK, model=ChannelModel(), out=tmp_path / "run"))
    tab.goto(workbench.url)
    expect(tab.locator("#grid-title")).to_have_text("Chips 1 to 48 of 60")
    expect(tab.locator("#map")).to_be_hidden()
    tab.click("#classes button:has-text('blue')")
    blue = np.flatnonzero(GRID[:3].ravel() == "B")
    expect(tab.locator(".cell")).to_have_count(len(blue))
    tab.click("#select-all")
    tab.keyboard.press(str(COLOUR["criteria"].index("blue") + 1))
    assert saved_labels(tab, workbench) == {f"{number:02}.png": "blue" for number in blue}
