"""The examples and the packaged product, as a user runs them."""

import subprocess
import sys
import zipfile
from pathlib import Path

import nbclient
import nbformat
import pytest

import eojev
from tests.support.models import TASK
from tests.support.scenes import ground, write_raster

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
