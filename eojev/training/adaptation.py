"""`eojev.adapt`"""

import contextlib
import hashlib
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from d3_runtime import explain
from eojev.errors import InputError, RunError, needs_extra
from eojev.files import locked
from eojev.imagery.recipes import report
from eojev.jobs.manifest import ModelIdentity
from eojev.labels import LabelsLike
from eojev.models import DEFAULT_MODEL, following, is_server, loader_of
from eojev.progress import progress
from eojev.sources import Source, SourceSpec, open_source
from eojev.task import Task, TaskLike
from eojev.training.dataset import Labelled, split
from eojev.training.examples import Curriculum, is_about_position
from eojev.training.folder import Training, TrainingFolder
from eojev.training.recipe import Recipe
from eojev.training.targets import is_ordered

with needs_extra("train", "eojev adapt"):
    from accelerate import Accelerator

    from eojev.training.trainer import Trainer

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 60
VALIDATIONS = 4
QUESTIONS_DESCRIBED = 12


def adapt(
    source: Any,
    task: TaskLike | None = None,
    *,
    out: str | os.PathLike[str],
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    device: Any = None,
    dtype: Any = None,
    labels: LabelsLike | None = None,
    validation: Any = None,
    replay: str | os.PathLike[str] | None = None,
    **options: Any,
) -> list[dict[str, Any]] | None:
    """Fine-tune `model` on the labelled chips of `source`, and write the merged checkpoint to `out`. It resumes.

    `options` are those of `eojev adapt`. Returns the validation history or, in all but the first process of an
    `accelerate launch`, None.
    """
    try:
        recipe = Recipe(**{name: options.pop(name) for name in list(options) if name in Recipe.model_fields})
    except ValidationError as error:
        raise InputError(explain(error)) from None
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
        task = Task() if task is None else Task.load(task)
        everything = Labelled.of(open_source(SourceSpec.parse(source, **options), task), labels)
        report(everything.source.renderings)
        unseen = Labelled.of(open_source(SourceSpec.parse(validation, **options), task), None) if validation else None
        if unseen is not None and not len(unseen):
            raise InputError("no chip of --validation has a label; it takes class folders or rows with answers")
        training, unseen = split(everything, unseen, recipe.validation_share, recipe.seed)
        general = open_source(SourceSpec.parse(replay), Task()) if replay else None
        steps = recipe.steps_for(len(training))
        log.info("Training on %d questions for %d steps, and validating on %d.", len(training), steps, len(unseen))
        for name, question in list(everything.source.questions.items())[:QUESTIONS_DESCRIBED]:
            fixed = not recipe.flips or is_about_position(name, task.state, everything.source.questions)
            options_are = "ordered" if is_ordered(question) else "unordered"
            log.info(
                "%s: %s options; images are %s.", name, options_are, "not flipped" if fixed else "flipped and turned"
            )
        if accelerator.is_main_process:
            stack.enter_context(locked(folder.path))
        load_model = loader_of(model, accelerator.device if accelerator.num_processes > 1 else device, dtype)
        if saved and saved.data.model:
            load_model = following(load_model, saved.data.model.arithmetic, "training so far")
        loaded = load_model()
        data = training.manifest.model_copy(update={"model": ModelIdentity.of(loaded)})
        record = Training(recipe=recipe, data=data, labels=_digest(training, unseen, general))
        trainer = Trainer(loaded, recipe, steps, accelerator)
        if saved:
            if found := "".join(f"\n  {difference}" for difference in saved.differences(record)):
                raise RunError(
                    f"{folder.path} holds a different training:{found}\nUse the earlier settings, or another folder."
                )
            trainer.restore(folder.state())
            record = saved
            log.info("Resuming after step %d.", record.step)
        accelerator.wait_for_everyone()
        _train(trainer, Curriculum(training, recipe, general), unseen, record, steps, folder, accelerator)
        if not accelerator.is_main_process:
            return None
        log.info("Merging the adapters...")
        folder.finish(record, lambda staging: trainer.adapters.write_merged(staging, folder.path.resolve().name))
    return record.history


def _train(
    trainer: Trainer,
    curriculum: Curriculum,
    validation: Labelled,
    record: Training,
    steps: int,
    folder: TrainingFolder,
    accelerator: Accelerator,
) -> None:
    def validate() -> None:
        if len(validation):
            record.history.append(entry := {"step": record.step, **trainer.validate(validation)})
            log.info(
                "Step %d: validation accuracy %.1f%%, log loss %.3f",
                record.step,
                100 * entry["accuracy"],
                entry["log_loss"],
            )

    if not record.step:
        validate()
    slots = range(accelerator.process_index, record.recipe.batch_size, accelerator.num_processes)
    every, saved_at = record.recipe.validate_every or -(-steps // VALIDATIONS), time.monotonic()
    bar = progress(
        range(record.step, steps), "Steps", initial=record.step, total=steps, disable=not accelerator.is_main_process
    )
    with bar, ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(curriculum.examples, record.step, slots)
        for step in bar:
            examples, upcoming = upcoming.result(), reader.submit(curriculum.examples, step + 1, slots)
            bar.set_postfix(loss=trainer.step(step, examples), refresh=False)
            record.step = step + 1
            if record.step % every == 0 or record.step == steps:
                validate()
            if accelerator.is_main_process and (
                record.step == steps or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES
            ):
                folder.save(record, trainer.state())
                saved_at = time.monotonic()


def _digest(training: Labelled, validation: Labelled, replay: Source | None) -> str:
    labelled = [each.rows.select(["digest", "question", "label"]).to_pydict() for each in (training, validation)]
    return hashlib.sha256(repr([labelled, replay and replay.fingerprints()]).encode()).hexdigest()[:16]
