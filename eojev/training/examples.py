"""The questions of each training step. They follow from the seed and the step alone, so a resumed training repeats."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from d3_runtime import Request, parse_request
from eojev.chain import state_for
from eojev.chip import Chip
from eojev.documents import read_document
from eojev.errors import InputError
from eojev.questions import Questions, TaskQuestion, parse_task_questions, with_earlier
from eojev.sources import Source
from eojev.training.dataset import Labelled
from eojev.training.recipe import Recipe
from eojev.training.targets import is_ordered, target_for

QUESTION = "question"
# A flip or a turn would change the true answer to a question that has one of these.
POSITION_WORDS = re.compile(
    r"\b((north|south)(east|west)?(ern|ward)?|(east|west)(ern|ward)?|(left|right|top|bottom)(most)?|upper|lower|below"
    r"|above(?!.ground)|horizontal\w*|vertical\w*|(counter|anti)?clockwise|direction|orient\w*|heading|facing|^where"
    r"|position\w*|locat\w*|quadrant|corner|coordinates?|bounding box"
    r"|wh(ich|at) (way|half|edge|side|part|row|column)|(?-i:[NS][EW]|N S|N E))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Example:
    request: Request  # with one question
    ordered: bool
    target: np.ndarray | None  # None in replay, where it is the base model's answer

    def pixels(self) -> int:
        return sum(picture.pixels.size // 3 for picture in self.request.pictures)


class Curriculum:
    def __init__(self, training: Labelled, recipe: Recipe, replay: Source | None) -> None:
        self._training, self._recipe, self._replay = training, recipe, replay
        self._general = read_document(Path(__file__).with_name("replay.yaml"))
        self._order = functools.lru_cache(maxsize=2)(
            lambda epoch: np.random.default_rng([recipe.seed, 0, epoch]).permutation(len(training))
        )

    def examples(self, step: int, slots: Sequence[int]) -> list[Example]:
        """Those of the step's batch that are in `slots`. The last slots are for replay."""
        taught = self._recipe.batch_size - self._recipe.replayed
        rngs = {slot: np.random.default_rng([self._recipe.seed, 1, step, slot]) for slot in slots}
        return [
            self._taught(step * taught + slot, rng) if slot < taught else self._replayed(rng)
            for slot, rng in rngs.items()
        ]

    def _taught(self, number: int, rng: np.random.Generator) -> Example:
        epoch, place = divmod(number, len(self._training))
        rows, at = self._training.rows, self._order(epoch)[place]
        chip, name = self._training.read(rows["chip"][at].as_py()), rows["question"][at].as_py()
        question = chip.questions[name]
        # Earlier questions are answered by their labels, where they have them.
        answered = {each: _option_key(chip.questions[each], label) for each, label in chip.labels.items()}
        state = state_for(name, chip.state, chip.questions, answered)
        turn = (
            int(rng.integers(8))
            if self._recipe.flips and not is_about_position(name, chip.state, chip.questions)
            else 0
        )
        images = [image.transpose(Image.Transpose(turn - 1)) if turn else image for image in chip.images]
        if question.type == "choice" and not is_ordered(question):
            order = rng.permutation(len(question.keys))
            keys, descriptions = (tuple(each[at] for at in order) for each in (question.keys, question.descriptions))
            question = replace(question, keys=keys, descriptions=descriptions)
        return _example(state, images, question, target_for(question, chip.labels[name]))

    def _replayed(self, rng: np.random.Generator) -> Example:
        if self._replay:
            chip: Chip = self._replay.read(int(rng.integers(len(self._replay))))
            if chip.status != "ok":
                raise InputError(f"cannot replay {chip.id}: {chip.message}")
            return _example(chip.state, chip.images, list(chip.questions.values())[rng.integers(len(chip.questions))])
        general = dict(self._general[rng.integers(len(self._general))])
        state = general.pop("state", "")
        images = () if state else self._training.read(int(rng.choice(self._training.chips()))).images[:1]
        return _example(state, images, parse_task_questions({QUESTION: general})[QUESTION])


def _example(
    state: str, images: Sequence[Image.Image], question: TaskQuestion, target: np.ndarray | None = None
) -> Example:
    request = parse_request({"state": state, "images": images, "questions": {QUESTION: question}})
    return Example(request, is_ordered(question), target)


def _option_key(question: TaskQuestion, label: str) -> str:
    return question.keys[int(question.number.option_of(np.array(float(label))))] if question.number else label


def is_about_position(name: str, state: str, questions: Questions) -> bool:
    """Of a question, or of the state and the earlier answers that it is asked with."""
    asked = with_earlier(questions, [name]).values()
    texts = [state, *(text for each in asked for text in (each.instructions, " ".join(each.option_texts("", ""))))]
    return any(map(POSITION_WORDS.search, texts))
