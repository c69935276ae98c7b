"""The questions of each training step. They follow from the seed and the step alone, so a resumed training repeats."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from d3_runtime import Picture, Request, parse_request
from eojev.asking.chain import state_for
from eojev.core.errors import InputError
from eojev.sources.base import Source
from eojev.tasks.documents import read_document
from eojev.tasks.questions import Questions, TaskQuestion, parse_task_questions, with_earlier
from eojev.training.labelled import LabelledChips
from eojev.training.recipe import Recipe
from eojev.training.targets import is_ordered, option_of_label, target_for

QUESTION = "question"
TURNS = (None, *Image.Transpose)
# The streams of random numbers that one seed gives.
ORDER_STREAM, EXAMPLE_STREAM = 0, 1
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

    def pixel_count(self) -> int:
        return sum(picture.pixels.size // 3 for picture in self.request.pictures)


class ExampleSampler:
    def __init__(self, training: LabelledChips, recipe: Recipe, replay: Source | None) -> None:
        self._training = training
        self._recipe = recipe
        self._replay = replay
        self._general = read_document(Path(__file__).with_name("replay.yaml"))
        self._order_in = functools.lru_cache(maxsize=2)(self._shuffled)

    def examples(self, step: int, slots: Sequence[int]) -> list[Example]:
        """Those of the step's batch that are in `slots`. The last slots are for replay."""
        taught = self._recipe.batch_size - self._recipe.replayed
        examples = []
        for slot in slots:
            rng = np.random.default_rng([self._recipe.seed, EXAMPLE_STREAM, step, slot])
            examples.append(self._taught(step * taught + slot, rng) if slot < taught else self._replayed(rng))
        return examples

    def _shuffled(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._recipe.seed, ORDER_STREAM, epoch]).permutation(len(self._training))

    def _taught(self, number: int, rng: np.random.Generator) -> Example:
        epoch, place = divmod(number, len(self._training))
        row = self._order_in(epoch)[place]
        name = self._training.rows["question"][row].as_py()
        chip = self._training.read(self._training.rows["chip"][row].as_py())
        question = chip.questions[name]
        # Earlier questions are answered by their labels, where they have them.
        answered = {each: _option_key(chip.questions[each], label) for each, label in chip.labels.items()}
        state = state_for(name, chip.state, chip.questions, answered)
        pictures: Sequence[Picture] = chip.pictures
        if self._recipe.flips and not is_about_position(name, chip.state, chip.questions):
            turn = TURNS[rng.integers(len(TURNS))]
            if turn is not None:
                pictures = [Picture.of(image.transpose(turn)) for image in chip.images]
        if question.type == "choice" and not is_ordered(question):
            question = _with_shuffled_options(question, rng)
        return _example(state, pictures, question, target_for(question, chip.labels[name]))

    def _replayed(self, rng: np.random.Generator) -> Example:
        if self._replay:
            chip = self._replay.read(int(rng.integers(len(self._replay))))
            if chip.status != "ok":
                raise InputError(f"cannot replay {chip.id}: {chip.message}")
            questions = list(chip.questions.values())
            return _example(chip.state, chip.pictures, questions[rng.integers(len(questions))])
        general = dict(self._general[rng.integers(len(self._general))])
        state = general.pop("state", "")
        question = parse_task_questions({QUESTION: general})[QUESTION]
        if state:
            return _example(state, (), question)
        chip = self._training.read(int(rng.choice(self._training.chips())))
        return _example("", chip.pictures[:1], question)


def is_about_position(name: str, state: str, questions: Questions) -> bool:
    """Of a question, or of the state and the earlier answers that it is asked with."""
    texts = [state]
    for question in with_earlier(questions, [name]).values():
        texts += [question.instructions, " ".join(question.option_texts("", ""))]
    return any(map(POSITION_WORDS.search, texts))


def _example(
    state: str, pictures: Sequence[Picture], question: TaskQuestion, target: np.ndarray | None = None
) -> Example:
    request = parse_request({"state": state, "images": pictures, "questions": {QUESTION: question}})
    return Example(request, is_ordered(question), target)


def _with_shuffled_options(question: TaskQuestion, rng: np.random.Generator) -> TaskQuestion:
    order = rng.permutation(len(question.keys))
    keys = tuple(question.keys[at] for at in order)
    descriptions = tuple(question.descriptions[at] for at in order)
    return replace(question, keys=keys, descriptions=descriptions)


def _option_key(question: TaskQuestion, label: str) -> str:
    return question.keys[option_of_label(question, label)]
