"""`eojev ask`"""

import csv
import json
from dataclasses import replace
from typing import Any

import click

from eojev.cli import options
from eojev.cli.console import err, print_response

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
    from eojev.ask import ask_about, chip_of
    from eojev.models import loader_of
    from eojev.questions import parse_task_questions
    from eojev.task import Task

    # Mistakes show before the model takes its time to load.
    given = Task.load(task) if task else Task()
    typed = _typed_questions(choice, noul, score, taken=given.questions)
    if not (given.questions or typed):
        raise RequestError("ask a question with --choice, --noul or --score, or give a task with -t")
    questions = {**given.questions, **(parse_task_questions(typed) if typed else {})}
    chip = chip_of(
        images, replace(given, state=given.state if state is None else state, questions=questions), **rendering
    )
    loaded = loader_of(options.model_name(model), device, dtype, quantize)()
    with err.status("Answering..."):
        response = ask_about(loaded, chip, permutation_average=both_orders)
    if as_json:
        print(json.dumps(response, indent=2))
    else:
        print_response(response, {name: question.instructions for name, question in questions.items()})


def _typed_questions(choices: Pairs, nouls: tuple[str, ...], scores: Pairs, taken: Any) -> dict[str, dict[str, Any]]:
    """Each is named after its type: choice, choice_2, ..."""
    from eojev.table import distinct_names

    by_type: dict[str, Any] = {"choice": choices, "noul": [(text, None) for text in nouls], "score": scores}
    questions = [
        {"type": kind, "instructions": text, "criteria": _split(listed)}
        for kind, asked in by_type.items()
        for text, listed in asked
    ]
    return dict(zip(distinct_names([question["type"] for question in questions], list(taken)), questions, strict=True))


def _split(listed: str | None) -> list[str] | None:
    """Read as a CSV row, so that a quoted option can hold a comma."""
    if listed is None:
        return None
    return [option.strip() for row in csv.reader(listed.splitlines(), skipinitialspace=True) for option in row]
