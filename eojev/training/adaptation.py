"""`eojev.adapt`"""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any

from d3_runtime import Trainable
from eojev.asking.loaders import Loader, following, loader_of
from eojev.asking.models import DEFAULT_MODEL, Device, DType, is_server
from eojev.core.errors import InputError, needs_extra, validating_input
from eojev.core.files import PathLike, locked
from eojev.imagery.options import BandsLike, RangeLike
from eojev.labels.reading import LabelsLike
from eojev.sources.inputs import SourceLike
from eojev.sources.spec import ByView, LengthLike, SourceSpec
from eojev.sources.vector_objects import AreaLike, VectorsLike
from eojev.store.identity import ModelIdentity, Models
from eojev.tasks.task import Task, TaskLike
from eojev.training.data import TrainingData
from eojev.training.folder import TrainingFolder, TrainingRecord
from eojev.training.recipe import Recipe

with needs_extra("train", "eojev adapt"):
    from accelerate import Accelerator

    from eojev.training.loop import train
    from eojev.training.trainer import Trainer

log = logging.getLogger(__name__)

USUAL = Recipe()


def adapt(
    source: SourceLike,
    task: TaskLike | None = None,
    *,
    out: PathLike,
    model: PathLike = DEFAULT_MODEL,
    device: Device = None,
    dtype: DType = None,
    labels: LabelsLike | None = None,
    validation: SourceLike | None = None,
    replay: PathLike | None = None,
    steps: int | None = None,
    batch_size: int = USUAL.batch_size,
    learning_rate: float = USUAL.learning_rate,
    text_rank: int = USUAL.text_rank,
    merger_rank: int = USUAL.merger_rank,
    vision_rank: int = USUAL.vision_rank,
    replay_share: float = USUAL.replay_share,
    flips: bool = USUAL.flips,
    validation_share: float = USUAL.validation_share,
    validate_every: int | None = None,
    seed: int = USUAL.seed,
    tile: LengthLike | None = None,
    stride: LengthLike | None = None,
    features: VectorsLike | None = None,
    margin: LengthLike | None = None,
    aoi: AreaLike | None = None,
    pairs: bool | None = None,
    min_valid: float | None = None,
    max_cloud: float | None = None,
    sensor: ByView[str] = None,
    bands: ByView[BandsLike] = None,
    scale: ByView[float] = None,
    offset: ByView[float] = None,
    range: ByView[RangeLike] = None,
) -> list[dict[str, Any]] | None:
    """Fine-tune a model with LoRA on the labelled chips of a source, and write the merged checkpoint. It resumes.

    Returns the validation history or, in all but the first process of an `accelerate launch`, None.

    Args:
        source: As for `eojev.run`.
        task: As for `eojev.run`.
        out: The folder of the new checkpoint.
        model: The name or folder of the model to start from.
        device: As for `eojev.load`.
        dtype: As for `eojev.load`.
        labels: A file, `"QUESTION=FILE"`, a data frame, a dict by id, or a list of those. The default is the source's.
        validation: A source of labelled chips to judge by, which are never trained on.
        replay: JSON Lines rows of general questions. The default is a bundled list.
        steps: The default makes three passes over the labels.
        batch_size: The questions in a step, over all processes.
        learning_rate: Its peak, after the warm-up.
        text_rank: That of the text tower's adapters. 0 freezes it.
        merger_rank: That of the merger's adapters. 0 freezes it.
        vision_rank: That of the vision tower's adapters. 0 freezes it.
        replay_share: The share of each batch that is general questions.
        flips: Flip and turn the images, except for questions about position.
        validation_share: Without `validation`, the share of the groups of chips to hold out.
        validate_every: In steps. The default is a quarter of them.
        seed: For the adapters, the split and the order of the examples.
        tile: As for `eojev.run`.
        stride: As for `eojev.run`.
        features: As for `eojev.run`.
        margin: As for `eojev.run`.
        aoi: As for `eojev.run`.
        pairs: As for `eojev.run`.
        min_valid: As for `eojev.run`.
        max_cloud: As for `eojev.run`.
        sensor: As for `eojev.run`.
        bands: As for `eojev.run`.
        scale: As for `eojev.run`.
        offset: As for `eojev.run`.
        range: As for `eojev.run`.
    """
    with validating_input():
        recipe = Recipe(
            steps=steps,
            batch_size=batch_size,
            learning_rate=learning_rate,
            text_rank=text_rank,
            merger_rank=merger_rank,
            vision_rank=vision_rank,
            replay_share=replay_share,
            flips=flips,
            validation_share=validation_share,
            validate_every=validate_every,
            seed=seed,
        )
    spec = SourceSpec.parse(
        source,
        tile=tile,
        stride=stride,
        features=features,
        margin=margin,
        aoi=aoi,
        pairs=pairs,
        min_valid=min_valid,
        max_cloud=max_cloud,
        sensor=sensor,
        bands=bands,
        scale=scale,
        offset=offset,
        range=range,
    )
    if not isinstance(model, str | os.PathLike) or is_server(model):
        raise InputError("adapt takes the name or folder of a local model; a server has no weights to train")
    accelerator = Accelerator(cpu=str(device) == "cpu")
    if not accelerator.is_main_process:
        for package in ("eojev", "d3_runtime"):
            logging.getLogger(package).setLevel(logging.ERROR)
    folder = TrainingFolder(Path(out).expanduser())
    with contextlib.ExitStack() as stack:
        stack.callback(accelerator.end_training)
        saved = folder.saved()
        if saved and saved.data.pads_with_black:  # Other pictures would give another split, halfway through.
            spec = spec.model_copy(update={"pads_with_black": True})
        if saved:
            spec = spec.model_copy(update={"aligns_dates": saved.data.source.aligns_dates})
        data = TrainingData.read(spec, Task.load(task), labels, validation, replay, recipe)
        data.announce(recipe)
        if accelerator.is_main_process:
            stack.enter_context(locked(folder.path))
        load_model = loader_of(model, accelerator.device if accelerator.num_processes > 1 else device, dtype)
        return _adapt(load_model, data, recipe, saved, folder, accelerator)


def _adapt(
    load_model: Loader,
    data: TrainingData,
    recipe: Recipe,
    saved: TrainingRecord | None,
    folder: TrainingFolder,
    accelerator: Accelerator,
) -> list[dict[str, Any]] | None:
    if saved and saved.data.model:
        load_model = following(load_model, saved.data.model.arithmetic, "training so far")
    model = load_model()
    if not isinstance(model, Trainable):
        raise InputError(f"adapt cannot train {model.name}; `eojev teach` fits a head on its features")
    manifest = data.training.manifest.with_models(Models(ModelIdentity.of(model)))
    record = TrainingRecord(recipe=recipe, data=manifest, labels=data.digest())
    trainer = Trainer(model, recipe, recipe.steps_for(len(data.training)), accelerator)
    if saved:
        folder.refuse_changes(saved, record)
        trainer.restore(folder.state())
        record = saved
        log.info("Resuming after step %d.", record.step)
    accelerator.wait_for_everyone()
    record = train(trainer, data, record, folder, accelerator)
    if not accelerator.is_main_process:
        return None
    log.info("Merging the adapters...")
    folder.finish(record, lambda staging: trainer.adapters.write_merged(staging, folder.path.resolve().name))
    return record.history
