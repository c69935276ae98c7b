"""The examples and the packaged product, as a user runs them."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
import rasterio
from affine import Affine

import eojev
from tests.support.browser import queue_of
from tests.support.commands import command
from tests.support.models import TASK
from tests.support.pictures import pixels_of
from tests.support.scenes import NORTH_UP, ground, write_labels, write_raster

ROOT = Path(__file__).parents[1]


def test_the_notebook_runs_and_maps_the_forest(tmp_path):
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("open land" in html and "%" in html for html in shown)
    assert any("data:image/png" in html for html in shown)
    answers = eojev.open_run(tmp_path / "notebook-run").to_pandas().set_index("id")["answer"]
    assert list(answers[["r2_c16", "r10_c6"]]) == ["forest", "open land"]


def test_the_notebook_of_dates_maps_each_and_leaves_no_file(tmp_path):
    shutil.copytree(ROOT / "examples/finland", tmp_path / "finland")
    notebook = nbformat.read(ROOT / "examples/through_time.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell('print(*maps["cover"][:, 3, 1].astype(int).to_numpy())'))
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    # A tile with no label: bare in May, green in July, and under cloud in August.
    assert notebook.cells[-1].outputs[0].text == "0 1 5\n"
    assert [file.name for file in tmp_path.iterdir()] == ["finland"]


def test_the_auto_accept_script_agrees_with_the_run(checkpoint, model, tmp_path):
    images = [write_raster(tmp_path / "chips" / f"{seed}.tif", ground(8, 8, seed) * seed) for seed in (1, 2)]
    results = eojev.run(tmp_path / "chips", TASK, model=model, out=tmp_path / "run")
    sureness = results.table["probability"].to_numpy()
    eojev.calibrate(results, threshold=sureness.mean()).save(tmp_path / "policy.json")
    script = [
        sys.executable,
        ROOT / "examples/auto_accept.py",
        tmp_path / "policy.json",
        *images,
        "--model",
        checkpoint,
    ]
    lines = subprocess.run(script, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line.endswith("\taccept") for line in lines[1:]] == list(sureness > sureness.mean())


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    found = [path for package in ("eojev", "d3_runtime") for path in (ROOT / package).rglob("*.*")]
    files = {path for path in found if path.parent.name != "__pycache__"}
    assert {path.relative_to(ROOT).as_posix() for path in files} <= set(
        zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    )


@pytest.mark.parametrize(
    ("arguments", "package", "extra"),
    [
        (["serve"], "fastapi", "serve"),
        (["adapt", "chips", "-o", "out"], "accelerate", "train"),
        (["run", str(eojev.sample()), "-t", "landuse", "-o", "out", "--workers", "2"], "distributed", "cluster"),
    ],
)
def test_a_command_names_its_missing_extra(tmp_path, arguments, package, extra):
    code = f"import sys; sys.modules[{package!r}] = None; from eojev.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert f'".[{extra}]"' in done.stderr
    assert "Traceback" not in done.stderr


def test_the_demo_maps_the_forest_and_says_what_to_type_next(tmp_path):
    run = tmp_path / "my demo"
    said = command("demo", "-o", run).stdout
    assert str(run / "cover.png") in said
    assert f"eojev review '{run}'" in said
    results = eojev.open_run(run)
    with rasterio.open(eojev.sample("sentinel2_l2a.tif")) as file:
        red, nir = file.read([3, 4]).astype(float)
    greenness = ((nir - red) / (nir + red)).reshape(30, 10, 30, 10).mean((1, 3))
    table = results.to_pandas()
    by_answer = table.assign(greenness=greenness[table["row"] // 10, table["col"] // 10]).groupby("answer")["greenness"]
    assert (
        by_answer.quantile(0.05)["forest"]
        > by_answer.median()["scattered trees"]
        > by_answer.quantile(0.95)["open land"]
    )
    assert np.array_equal(pixels_of(run / "cover.png"), pixels_of(results.plot()))
    assert command("demo", "-o", run).stdout == said


def test_the_certified_map_script_goes_from_a_scene_to_accepted_answers(tmp_path):
    """Its labels come from the scene's vegetation index."""
    with rasterio.open(scene := eojev.sample("sentinel2_l2a.tif")) as file:
        red, nir = file.read([file.descriptions.index(band) + 1 for band in ("B04", "B08")]).astype(float)
    greenness = ((nir - red) / (nir + red)).reshape(15, 20, 15, 20).mean((1, 3))
    truth = {
        f"r{row}_c{col}": "forest" if mean > 0.5 else "open land" for (row, col), mean in np.ndenumerate(greenness)
    }

    arguments = ["sh", ROOT / "examples/certified_map.sh", scene, ROOT / "examples/forest_cover.yaml", "20"]
    with_eojev = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, cwd=tmp_path, env=with_eojev, **pipes) as script:
        for page, draw in (("teach", "diverse"), ("audit", "random")):
            next(line for line in script.stdout if f"{page}-labels.csv" in line and line.startswith("Open"))
            rows = [(chip["id"], truth[chip["id"]], draw) for chip in queue_of(tmp_path / f"{page}.html")]
            write_labels(tmp_path / "saving", rows, ("id", "cover", "draw")).rename(tmp_path / f"{page}-labels.csv")
            print(file=script.stdin, flush=True)
        said = script.stdout.read()
    assert script.returncode == 0
    assert "at most 10% wrong" in said
    assert "95% interval" in said
    accepted = eojev.open_run(tmp_path / "map").to_pandas().query("accepted")
    assert len(accepted) > 100
    assert (accepted["answer"] == accepted["id"].map(truth)).mean() > 0.9


def test_the_biomass_script_maps_a_site_that_it_has_not_seen(checkpoint, tmp_path):
    files, biomass = [], None
    for seed, site in enumerate(("known", "other")):
        rng = np.random.default_rng(seed)
        biomass = rng.uniform(0, 300, (6, 6))
        radar = np.kron([biomass / 30 - 18, biomass / 20 - 25], np.ones((25, 25)))
        files.append(write_raster(tmp_path / f"{site}-s2.tif", rng.integers(20, 3000, (12, 150, 150), np.uint16)))
        files.append(write_raster(tmp_path / f"{site}-sar.tif", radar.astype("float32")))
        if site == "known":
            files.append(write_raster(tmp_path / "lidar.tif", biomass, transform=NORTH_UP @ Affine.scale(25)))
    script = [sys.executable, ROOT / "examples/biomass_map.py", *files, "--model", checkpoint]
    said = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Cross-validated R2" in said
    assert rasterio.open(tmp_path / "other-site/biomass.tif").read(1) == pytest.approx(biomass, abs=25)
