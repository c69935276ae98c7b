import json
import subprocess
import sys

import pytest

import eojev
from eojev.asking import models
from tests.support.commands import command, real_command
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import ground, write_labels, write_raster


@pytest.fixture
def stand_in(monkeypatch):
    model = ChannelModel()
    monkeypatch.setattr(models, "open_model", lambda *_, **__: model)
    return model


def test_help_and_import_do_not_load_heavy_packages():
    code = "import sys, eojev, eojev.cli; print(sorted({'torch', 'rasterio', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
    assert "preview" in command("--help").output


def test_a_d3_checkpoint_is_asked_without_the_slowest_imports(checkpoint):
    slow = {"transformers", "torchvision", "torch._dynamo", "matplotlib", "sklearn"}
    assert not slow & imported_by(["ask", eojev.sample(), "--noul", "Road?", "--model", checkpoint, "--device", "cpu"])


def test_commands_with_no_model_do_not_import_torch(tmp_path):
    scene = write_raster(tmp_path / "scene.tif", ground(32, 32))
    run, head, policy = tmp_path / "run", tmp_path / "head.safetensors", tmp_path / "policy.json"
    eojev.run(scene, TASK, model=ChannelModel(), tile=4, out=run)
    chips = [(f"r{row}_c{col}", ["red", "green"][col % 2], "random") for row in range(8) for col in range(8)]
    labels = ["--labels", write_labels(tmp_path / "labels.csv", chips)]
    imported = imported_by(
        ["preview", scene, "--tile", 4, "-t", "landcover", "-o", tmp_path / "chips.png"],
        ["export", run, "-o", tmp_path / "a.geojson"],
        ["find", run, "--like", "r0_c0"],
        ["review", run, "--random", 5, "-o", tmp_path / "page.html"],
        ["evaluate", run, *labels, "-o", tmp_path / "report.html"],
        ["estimate", run, *labels],
        ["calibrate", run, *labels, "-o", policy],
        ["teach", run, *labels, "-o", head],
        ["apply", run, "--head", head],
    )
    assert "eojev.jobs.applying" in imported
    assert "torch" not in imported


def imported_by(*commands):
    words = [list(map(str, each)) for each in commands]
    code = (
        f"import sys, eojev.cli\nfor each in {words}: eojev.cli.app(each, standalone_mode=False)\nprint(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    return set(printed.splitlines()[-1].split())


def test_ask_prints_the_response_of_system_one(checkpoint, model, tmp_path):
    image = write_raster(tmp_path / "a.tif", ground().astype("uint16") * 30)
    asked = command(
        "ask",
        image,
        "--choice",
        "Which?",
        'a, "b, c"',
        "--noul",
        "Wet?",
        "--noul",
        "Dry?",
        "--json",
        "-m",
        checkpoint,
        "--device",
        "cpu",
        "--dtype",
        "float32",
    )
    questions = {
        "choice": {"type": "choice", "instructions": "Which?", "criteria": ["a", "b, c"]},
        "noul": {"type": "noul", "instructions": "Wet?"},
        "noul_2": {"type": "noul", "instructions": "Dry?"},
    }
    assert json.loads(asked.stdout) == model.system_one(questions=questions, images=[image])


def test_ask_draws_bars_and_keeps_markup_as_text(stand_in, tmp_path):
    pre, post = (write_raster(tmp_path / name, ground()) for name in ("a.tif", "b.tif"))
    shown = command(
        "ask", f"pre={pre}", f"post={post}", "--score", "[red]How?", "[/low],:smile:", "--state", "{gsd} m"
    ).stdout
    assert all(text in shown for text in ("[red]How?", "[/low]", ":smile:", "█", "%"))
    assert stand_in.requests[0].state == "10 m\nImage 1 is pre.\nImage 2 is post."


def test_run_summarises_and_its_exit_status_tells_of_errors(stand_in, tmp_path):
    write_raster(tmp_path / "chips/a.tif", ground())
    (tmp_path / "task.json").write_text(json.dumps(TASK))
    assert command("run", tmp_path / "chips", "-t", tmp_path / "task.json", "-o", tmp_path / "good").exit_code == 0
    (tmp_path / "chips/b.tif").write_text("broken")
    result = command("run", tmp_path / "chips", "-t", tmp_path / "task.json", "-o", tmp_path / "bad")
    assert result.exit_code == 3
    assert "2 chips: 1 ok, 1 error" in result.stdout
    assert "b.tif" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", "absent.png", "--noul", "Wet?"], "absent.png: no such file"),
        (["ask", eojev.sample(), "--score", "How?", "one"], "2 to 10 levels"),
        (["export", "absent", "-o", "a.csv"], "is not a run"),
    ],
)
def test_bad_input_gives_one_line_and_no_traceback(arguments, message):
    result = real_command(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_usage_error_shows_no_token():
    result = command("export", "run", "https://example.org/a.csv?sig=SECRET", "-o", "a.csv")
    assert result.exit_code == 2
    assert "example.org/a.csv" in result.output and "SECRET" not in result.output
