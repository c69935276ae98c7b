"""`eojev ask`"""

import csv
import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import click

from eojev.cli import options
from eojev.cli.console import err, print_response
from eojev.core.names import distinct_names

Pairs = tuple[tuple[str, str], ...]


@click.command()
@click.argument("images", nargs=-1)
@options.task
@click.option("--choice", nargs=2, multiple=True, metavar="QUESTION A,B,C", help="Pick one of the options.")
@click.option("--noul", multiple=True, metavar="QUESTION", help="A yes-or-no question.")
@click.option("--score", nargs=2, multiple=True, metavar="QUESTION A,B,C", help="Rate on levels, lowest first.")
@click.option("--state", help="What the model should know about the images.")
@click.option("--both-orders", is_flag=True, help="Also ask each choice in reverse order, and average.")
@options.as_json
@options.rendering
@options.model
def ask(
    images: tuple[str, ...],
    task: str | None,
    choice: Pairs,
    noul: tuple[str, ...],
    score: Pairs,
    state: str | None,
    both_orders: bool,
    as_json: bool,
    model: str | None,
    device: str | None,
    dtype: str | None,
    quantize: str | None,
    **rendering: Any,
) -> None:
    """Ask questions about images, which the model sees together. Repeat --choice, --noul and --score for more."""
    from d3_runtime import RequestError
    from eojev.asking.loaders import loader_of
    from eojev.asking.models import DEFAULT_MODEL
    from eojev.asking.once import ask_about, chip_of
    from eojev.sources.spec import SourceSpec
    from eojev.tasks.questions import parse_task_questions
    from eojev.tasks.task import Task

    # Mistakes show before the model takes its time to load.
    asked = Task.load(task)
    if typed := _typed_questions(choice, noul, score, taken=asked.questions):
        asked = replace(asked, questions={**asked.questions, **parse_task_questions(typed)})
    if not asked.questions:
        raise RequestError("ask a question with --choice, --noul or --score, or give a task with -t")
    if state is not None:
        asked = replace(asked, state=state)
    chip = chip_of(SourceSpec.parse(images, **rendering), asked)
    load_model = loader_of(model or DEFAULT_MODEL, device, dtype, quantize)
    loaded = load_model()
    with err.status("Answering..."):
        response = ask_about(loaded, chip, permutation_average=both_orders)
    if as_json:
        print(json.dumps(response, indent=2))
    else:
        print_response(response, {name: question.instructions for name, question in asked.questions.items()})


def _typed_questions(choices: Pairs, nouls: Iterable[str], scores: Pairs, taken: Iterable[str]) -> dict[str, Any]:
    """Each is named after its type: choice, choice_2, ..."""
    questions: list[dict[str, Any]] = []
    questions += [{"type": "choice", "instructions": text, "criteria": _split(listed)} for text, listed in choices]
    questions += [{"type": "noul", "instructions": text} for text in nouls]
    questions += [{"type": "score", "instructions": text, "criteria": _split(listed)} for text, listed in scores]
    names = distinct_names([question["type"] for question in questions], taken)
    return dict(zip(names, questions, strict=True))


def _split(listed: str) -> list[str]:
    """Read as a CSV row, so that a quoted option can hold a comma."""
    return [option.strip() for row in csv.reader(listed.splitlines(), skipinitialspace=True) for option in row]
