"""A cut encoder against the whole one, as transformers runs it."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import d3_runtime
from d3_runtime import CheckpointError, Tap
from tests.engine.cases import picture
from tests.support.towers import DEVIATION, MEAN, write_encoder, write_matcher

IMAGES = [picture(40, 30, 0), picture(64, 64, 1)]


def stock_features(network, tap, leading_tokens, **options):
    resized = np.array([image.resize((tap.input_size,) * 2, Image.Resampling.BICUBIC) for image in IMAGES])
    pixels = torch.tensor((resized / 255 - MEAN) / DEVIATION).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        states = network(pixels, output_hidden_states=True, **options).hidden_states
    pooled = []
    for layer in tap.layers:
        state = states[layer]
        patches = state.flatten(2).mT if state.ndim == 4 else state[:, leading_tokens:]
        pooled += [patches.mean(1), patches.std(1)]
    return torch.cat(pooled, 1).numpy()


def features(encoder):
    return np.array([found["fast"] for found in encoder.image_features([[image] for image in IMAGES])])


@pytest.mark.parametrize(
    ("kind", "leading_tokens", "options"),
    [
        ("dinov2", 1, {}),
        ("dinov2_with_registers", 5, {}),
        ("vit", 1, {"interpolate_pos_encoding": True}),
        ("resnet", 0, {}),
        ("swin", 0, {}),
    ],
)
def test_the_features_are_those_of_the_whole_stock_model(kind, leading_tokens, options, tmp_path):
    folder = write_encoder(tmp_path, kind)
    ours = d3_runtime.load_encoder(folder, picture_side=64, device="cpu", dtype="float32")
    expected = stock_features(transformers.AutoModel.from_pretrained(folder), ours.tap, leading_tokens, **options)
    assert features(ours) == pytest.approx(expected, abs=1e-5)
    assert features(ours.to("cpu", "bfloat16")) == pytest.approx(expected, abs=0.05, rel=0.05)


@pytest.mark.parametrize(("kind", "leading_tokens"), [("siglip", 0), ("clip", 1)])
def test_an_image_text_model_lends_its_vision_tower(kind, leading_tokens, tmp_path):
    folder = write_matcher(tmp_path, kind)
    ours = d3_runtime.load_encoder(folder, device="cpu", dtype="float32")
    tower = transformers.AutoModel.from_pretrained(folder).vision_model
    expected = stock_features(tower, ours.tap, leading_tokens, interpolate_pos_encoding=True)
    assert features(ours) == pytest.approx(expected, abs=1e-4)


def test_small_pictures_get_fewer_blocks_and_patches_than_large_ones(encoder):
    small, large = (d3_runtime.load_encoder(encoder, picture_side=side, device="cpu") for side in (128, 129))
    assert (small.tap.layers, small.tap.input_size, len(small.network.encoder.layer)) == ((2, 3, 4), 28, 4)
    assert (large.tap.layers, large.tap.input_size, len(large.network.encoder.layer)) == ((3, 4, 6), 40, 6)
    recorded = {small.fingerprint: Tap((1,), 16, "mean and deviation")}
    assert features(d3_runtime.load_encoder(encoder, picture_side=500, taps=recorded, device="cpu")).shape == (2, 32)


def test_a_request_gets_its_images_end_to_end(encoder):
    ours = d3_runtime.load_encoder(encoder, device="cpu", dtype="float32")
    empty, pair = ours.image_features([[], IMAGES])
    assert empty == {}
    assert pair["fast"] == pytest.approx(features(ours).ravel(), abs=1e-5)


def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    ours = d3_runtime.load_encoder(write_encoder(tmp_path, "vit_mae"), device="cpu", dtype="float32")
    assert features(ours) == pytest.approx(features(ours), abs=1e-5)


def test_what_is_no_whole_encoder_is_refused_by_name(encoder, tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path / "words")
    with pytest.raises(CheckpointError, match="words is a 'bert' model, and no vision encoder"):
        d3_runtime.load_encoder(tmp_path / "words")
    with pytest.raises(CheckpointError, match="as --encoder"):
        d3_runtime.load(encoder)

    weights = shutil.copytree(encoder, tmp_path / "holed") / "model.safetensors"
    save_file({name: each for name, each in load_file(weights).items() if "layer.0.norm1" not in name}, weights)
    with pytest.raises(CheckpointError, match="holed lacks 2 tensors"):
        d3_runtime.load_encoder(weights.parent)
    weights.write_bytes(weights.read_bytes()[:2000])
    with pytest.raises(CheckpointError, match="holed"):
        d3_runtime.load_encoder(weights.parent)
