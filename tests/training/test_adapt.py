import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file

import eojev
from d3_runtime import DecisionError, parse_request
from eojev.training.lora import Adapters
from tests.conftest import SMOLVLM
from tests.engine.cases import QUESTIONS, flatten, picture, request
from tests.support.commands import command
from tests.support.stock import StockReader, as_pipeline_input

KIND = {"type": "choice", "instructions": "Which is it?", "criteria": dict.fromkeys(["photo", "satellite"])}
TASK = {"state": "A chip.", "questions": {"kind": KIND}}
SHORT = ["--steps", 4, "--batch-size", 3, "--learning-rate", 0.003, "--device", "cpu", "--validation-share", 0.03]


@pytest.fixture(scope="module")
def chips(tmp_path_factory):
    """Real chips in class folders: the bundled aerial photo, and the bundled satellite scene."""
    folder = tmp_path_factory.mktemp("chips")
    for kind, file, side, corner in (
        ("photo", "yellowstone_road.jpg", 120, 0),
        ("satellite", "sentinel2_l2a.tif", 50, 0),
    ):
        (folder / "all" / kind).mkdir(parents=True)
        image = eojev.read(eojev.sample(file))
        for row, col in np.ndindex(6, 6):
            x, y = corner + col * side, corner + row * side
            image.crop((x, y, x + side, y + side)).resize((60, 60)).save(folder / "all" / kind / f"{row}{col}.png")
    (folder / "task.json").write_text(json.dumps(TASK))
    return folder


@pytest.fixture(scope="module")
def short(chips, checkpoint):
    arguments = ["adapt", chips / "all", "-t", chips / "task.json", "-m", checkpoint, *SHORT, "-o"]
    assert "Validation on" in command(*arguments, chips / "short").stdout
    return list(map(str, arguments)), weights_of(chips / "short")


def weights_of(folder):
    return load_file(next(folder.glob("model*.safetensors")))


def test_gradients_match_the_stock_layers(checkpoint):
    case = request(images=[picture(64, 64)], questions={name: QUESTIONS[name] for name in ("car", "damage")})
    ours = eojev.load(checkpoint, device="cpu", dtype="float32").for_training()
    stock = StockReader.from_folder(checkpoint)
    ours.network.float().requires_grad_(True)
    sum(each.log_softmax(-1)[1] for each in ours.training_logits([parse_request(case)])[0].values()).backward()
    sum(each.log_softmax(-1)[1] for each in stock.logits(case)).backward()
    theirs = dict(stock.model.named_parameters())
    matrices = [(name, each) for name, each in ours.network.named_parameters() if each.ndim == 2 and name in theirs]
    assert len(matrices) > 60
    for name, weight in matrices:
        assert (weight.grad - theirs[name].grad.flatten(1)).norm() < 1e-3 * theirs[name].grad.norm(), name


def test_it_learns_and_the_merged_checkpoint_is_the_adapted_model(chips, checkpoint, tmp_path, monkeypatch):
    cases = [
        TASK | {"state": "A chip.", "images": [Image.open(path).resize((256, 256))]}
        for path in sorted(chips.glob("all/*/0[01].png"))
    ]
    unmerged, write = [], Adapters.write_merged

    def note_answers(self, *arguments):
        unmerged.extend(self._model.decide(cases))
        assert {name.partition(".")[0] for name in self.parameters} == {"visual", "language_model"}
        assert {part: len(own[0]) for part, own in self.by_part.items()} == {"text": 32, "merger": 64, "vision": 16}
        write(self, *arguments)

    monkeypatch.setattr(Adapters, "write_merged", note_answers)
    recipe = {"steps": 40, "batch_size": 5, "learning_rate": 0.002, "validation_share": 0.3, "validate_every": 40}
    recipe["dtype"] = "float32"
    before, after = eojev.adapt(chips / "all", TASK, out=tmp_path / "mine", model=checkpoint, device="cpu", **recipe)
    assert before["accuracy"] < 0.75
    assert after["accuracy"] >= 0.9
    merged = eojev.load(tmp_path / "mine", device="cpu", dtype="float32")
    answers = [flatten(each["answers"]) for each in merged.decide(cases)]
    assert merged.name == "mine"
    assert np.allclose(answers, [flatten(each["answers"]) for each in unmerged], atol=0.02)
    assert np.allclose(
        answers, [StockReader.from_folder(tmp_path / "mine").probabilities(case)[0] for case in cases[:4]], atol=1e-5
    )
    if "decision" in transformers.pipelines.get_supported_tasks():
        theirs = transformers.pipeline("decision", model=str(tmp_path / "mine"), dtype=torch.float32, device="cpu")
        assert np.allclose(answers[0], flatten(theirs(as_pipeline_input(cases[0]))), atol=1e-5)
    assert (tmp_path / "mine/readout.safetensors").read_bytes() == (checkpoint / "readout.safetensors").read_bytes()
    assert not list(tmp_path.rglob("*.py"))
    assert str(chips) not in (tmp_path / "mine/training.json").read_text()


def test_a_killed_training_resumes_to_the_same_weights(short, tmp_path):
    arguments, expected = short
    assert subprocess.run([sys.executable, "-m", "tests.training.killed_adapt", *arguments, tmp_path]).returncode == -9
    with pytest.raises(DecisionError, match="--seed: was 0, now 1"):
        command(*arguments, tmp_path, "--seed", 1)
    command(*arguments, tmp_path)
    assert all(torch.equal(weight, expected[name]) for name, weight in weights_of(tmp_path).items())
    with pytest.raises(DecisionError, match="finished checkpoint"):
        command(*arguments, tmp_path)


def test_two_processes_train_as_one_does(short, checkpoint, tmp_path):
    arguments, expected = short
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(free.getsockname()[1])]
    # `--multi_gpu` only picks torch's launcher. With `--device cpu` the processes talk through gloo.
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2", *address]
    done = subprocess.run(
        [*launch, "-m", "eojev", *arguments, tmp_path],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.count("Wrote")) == (0, 1), done.stderr
    base, got = weights_of(checkpoint), weights_of(tmp_path)
    moved, apart = (
        sum((other[name].float() - expected[name]).square().sum() for name in base).sqrt() for other in (base, got)
    )
    assert apart < 0.05 * moved


def test_it_trains_a_chat_model_too(chips, smolvlm, tmp_path):
    recipe = {
        "steps": 1,
        "batch_size": 1,
        "learning_rate": 0.001,
        "validation_share": 0,
        "vision_rank": 0,
        "flips": False,
    }
    eojev.adapt(
        chips / "all", TASK, out=tmp_path, model=SMOLVLM, device="cpu", labels={"photo/00.png": "satellite"}, **recipe
    )
    case = TASK | {"images": [chips / "all/photo/00.png"]}
    before, after = (
        each.system_one(**case)["answers"]["kind"]["probabilities"]["satellite"]
        for each in (smolvlm, eojev.load(tmp_path, device="cpu"))
    )
    assert after > before + 0.02
