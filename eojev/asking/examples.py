"""The features of images and words from outside a run, computed as the run computed its own."""

import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from d3_runtime import DecisionModel, ImageEncoder, TextEncoder
from eojev.asking.answering import encoded_by
from eojev.asking.encoders import recorded_choice
from eojev.asking.loaders import ModelLike, following, loader_of
from eojev.core.errors import InputError
from eojev.core.features import FeatureSpec
from eojev.imagery.locations import PICTURE_SUFFIXES, suffix_of
from eojev.imagery.options import RenderOptions
from eojev.imagery.rendering import EIGHT_BIT
from eojev.sources.chip import Chip
from eojev.sources.inputs import SourceLike
from eojev.sources.kinds import open_source
from eojev.sources.read_ahead import read_ahead
from eojev.sources.spec import ALL_VIEWS, SourceSpec
from eojev.store.identity import ModelIdentity, encoder_changes, model_changes
from eojev.store.manifest import Manifest
from eojev.tasks.task import Task

MOST_EXAMPLES = 1_000  # from one folder or pattern


def example_chips(run: Manifest, example: SourceLike) -> list[Chip]:
    """Rendered as the run's chips were. An ordinary picture is taken to be rendered so already."""
    spec, task = SourceSpec.parse(example), Task()
    shown = {appearance for seen in run.appearance.values() for appearance in seen}
    if EIGHT_BIT in shown or not _is_a_picture(example):
        spec = spec.model_copy(update={"render": _render_options(run)})
        task = Task(render=run.render, views=run.views)
    source = open_source(spec, task)
    if len(source) > MOST_EXAMPLES:
        raise InputError(f"an example holds {len(source):,} images, and a search takes up to {MOST_EXAMPLES:,}")
    if len(source.viewer.views) != len(run.appearance):
        raise InputError(f"each chip of this run is {len(run.appearance)} pictures; give a chip's id as the example")
    for name, rendering in source.viewer.renderings:
        if rendering.appearance() not in (EIGHT_BIT, *shown):
            raise InputError(
                f"{name} would be shown as {rendering.appearance()}, and the run's chips as "
                f"{' or '.join(sorted(shown))}; give a chip's id, or a picture from `eojev.read`"
            )
    chips = list(read_ahead(source, range(len(source))))
    for chip in chips:
        if chip.status != "ok":
            raise InputError(f"cannot use {chip.id} as an example: {chip.message}")
    return chips


def features_of_chips(run: Manifest, spec: FeatureSpec, chips: Sequence[Chip], model: ModelLike | None) -> np.ndarray:
    """[chips, features]. `model` is the run's model or encoder, if it is no longer where the run found it."""
    if run.encoder and spec == run.encoder.spec:
        if not isinstance(model, str | os.PathLike | None):
            raise InputError(
                f"this run's features are those of the encoder {run.encoder.name}; give its name or folder"
            )
        encoder = recorded_choice(run.encoder, model)()
        for change in encoder_changes(run.encoder, encoder.identity):
            raise InputError(change)
        chips = encoder.encoded(chips)
    elif spec.is_from_a_network:
        chips = encoded_by(_model_of(run, model), chips, fast=spec.kind == "fast")
    return np.array([chip.features[spec] for chip in chips])


def features_of_text(run: Manifest, text: str, model: ModelLike | None) -> np.ndarray:
    loaded = _model_of(run, model)
    assert isinstance(loaded, TextEncoder)
    return loaded.text_features([text])[0]


def _model_of(run: Manifest, given: ModelLike | None) -> DecisionModel:
    assert run.model is not None
    given = given or run.model.location
    if given is None:
        raise InputError(f"the run does not say where its model is; give {run.model.name} as --model")
    loader = loader_of(given)
    model = loader() if isinstance(given, DecisionModel) else following(loader, run.model.arithmetic, "run")()
    for change in model_changes(run.model, ModelIdentity.of(model)):
        raise InputError(change)
    if not isinstance(model, ImageEncoder):
        raise InputError(f"{model.name} gives answers only, and a search needs the features of a local model")
    return model


def _is_a_picture(example: SourceLike) -> bool:
    if isinstance(example, str | os.PathLike):
        return suffix_of(os.fspath(example)) in PICTURE_SUFFIXES
    return isinstance(example, Image.Image) or (isinstance(example, np.ndarray) and example.dtype == np.uint8)


def _render_options(run: Manifest) -> dict[str, RenderOptions]:
    """With a stretch that was measured on the run's imagery, where all of it has the same."""
    options = dict(run.source.render)
    ranges = {each for _, rendering in run.renderings for each in rendering.ranges}
    if len(ranges) == 1 and all(rendering.curve == "stretch" for _, rendering in run.renderings):
        options[ALL_VIEWS] = RenderOptions(range=ranges.pop()).overridden_by(options.get(ALL_VIEWS))
    return options
