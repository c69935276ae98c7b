"""The steps of a training, with its validations and saves."""

import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor

from accelerate import Accelerator

from eojev.core.progress import progress
from eojev.training.data import TrainingData
from eojev.training.examples import ExampleSampler
from eojev.training.folder import TrainingFolder, TrainingRecord
from eojev.training.labelled import LabelledChips
from eojev.training.trainer import Trainer

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 60
VALIDATIONS = 4


def train(
    trainer: Trainer, data: TrainingData, record: TrainingRecord, folder: TrainingFolder, accelerator: Accelerator
) -> TrainingRecord:
    """From the record's step to the last. Returns the record of that."""
    recipe = record.recipe
    steps = recipe.steps_for(len(data.training))
    validate_every = recipe.validate_every or math.ceil(steps / VALIDATIONS)
    sampler = ExampleSampler(data.training, recipe, data.replay)
    own_slots = range(accelerator.process_index, recipe.batch_size, accelerator.num_processes)
    is_main = accelerator.is_main_process
    if record.step == 0:
        record = _validated(record, trainer, data.validation)
    saved_at = time.monotonic()
    bar = progress(range(record.step, steps), "Steps", initial=record.step, total=steps, disable=not is_main)
    with bar, ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(sampler.examples, record.step, own_slots)
        for step in bar:
            examples = upcoming.result()
            upcoming = reader.submit(sampler.examples, step + 1, own_slots)
            bar.set_postfix(loss=trainer.step(step, examples), refresh=False)
            record = record.model_copy(update={"step": step + 1})
            is_last = record.step == steps
            if is_last or record.step % validate_every == 0:
                record = _validated(record, trainer, data.validation)
            if is_main and (is_last or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES):
                folder.save(record, trainer.state())
                saved_at = time.monotonic()
    return record


def _validated(record: TrainingRecord, trainer: Trainer, validation: LabelledChips) -> TrainingRecord:
    if not len(validation):
        return record
    scores = trainer.validate(validation)
    accuracy = 100 * scores["accuracy"]
    log.info("Step %d: validation accuracy %.1f%%, log loss %.3f", record.step, accuracy, scores["log_loss"])
    return record.model_copy(update={"history": [*record.history, {"step": record.step, **scores}]})
