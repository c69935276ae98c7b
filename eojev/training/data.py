"""All that a training reads."""

import logging
from dataclasses import dataclass
from itertools import islice

from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.imagery.recipes import report
from eojev.labels.reading import LabelsLike
from eojev.sources.base import Source
from eojev.sources.inputs import SourceLike
from eojev.sources.kinds import open_source
from eojev.sources.spec import SourceSpec
from eojev.tasks.task import Task
from eojev.training.examples import is_about_position
from eojev.training.labelled import LabelledChips
from eojev.training.recipe import Recipe
from eojev.training.splitting import split
from eojev.training.targets import is_ordered

log = logging.getLogger(__name__)

QUESTIONS_DESCRIBED = 12


@dataclass(frozen=True)
class TrainingData:
    training: LabelledChips
    validation: LabelledChips
    replay: Source | None

    @classmethod
    def read(
        cls,
        spec: SourceSpec,
        task: Task,
        labels: LabelsLike | None,
        validation: SourceLike | None,
        replay: PathLike | None,
        recipe: Recipe,
    ) -> "TrainingData":
        everything = LabelledChips.of(open_source(spec, task), labels)
        report(everything.source.viewer.renderings)
        unseen = None
        if validation is not None:
            unseen = LabelledChips.of(open_source(spec.with_inputs(validation), task), None)
            if not len(unseen):
                raise InputError("no chip of --validation has a label; it takes class folders or rows with answers")
        training, unseen = split(everything, unseen, recipe.validation_share, recipe.seed)
        return cls(training, unseen, open_source(SourceSpec.parse(replay), Task()) if replay else None)

    def announce(self, recipe: Recipe) -> None:
        count, source = len(self.training), self.training.source
        steps = recipe.steps_for(count)
        log.info("Training on %d questions for %d steps, and validating on %d.", count, steps, len(self.validation))
        for name, question in islice(source.questions.items(), QUESTIONS_DESCRIBED):
            is_flipped = recipe.flips and not is_about_position(name, source.task.state, source.questions)
            options = "ordered" if is_ordered(question) else "unordered"
            log.info(
                "%s: %s options; images are %s.", name, options, "flipped and turned" if is_flipped else "not flipped"
            )

    def digest(self) -> str:
        """Of the training and validation chips, their labels, and the replayed rows."""
        columns = ["digest", "question", "label"]
        labelled = [each.rows.select(columns).to_pydict() for each in (self.training, self.validation)]
        return short_digest(repr([labelled, self.replay.fingerprints if self.replay else None]))
