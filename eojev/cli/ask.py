"""`eojev ask`"""

import csv
import json
from typing import Any

import click

from eojev.cli import options
from eojev.cli.console import err, print_response

Pairs = tuple[tuple[str, str], ...]


@click.command()
@click.argument("images", nargs=-1)
@click.option("--choice", nargs=2, multiple=True, metavar="QUESTION A,B,C", help="Pick one of the options.")
@click.option("--noul", multiple=True, metavar="QUESTION", help="A yes-or-no question.")
@click.option("--score", nargs=2, multiple=True, metavar="QUESTION A,B,C", help="Rate on levels, lowest first.")
@click.option("--state", help="What the model should know about the images.")
@click.option("--both-orders", is_flag=True, help="Also ask each choice in reverse order, and average.")
@click.option("--json", "as_json", is_flag=True, help="Print the response as JSON.")
@options.model
def ask(
    images: tuple[str, ...],
    choice: Pairs,
    noul: tuple[str, ...],
    score: Pairs,
    state: str | None,
    both_orders: bool,
    as_json: bool,
    model: str | None,
    device: str | None,
    dtype: str | None,
) -> None:
    """Ask questions about images. Repeat --choice, --noul and --score for more questions."""
    from d3_runtime import RequestError, parse_questions, read_image

    typed = _typed_questions(choice, noul, score)
    if not typed:
        raise RequestError("ask a question with --choice, --noul or --score")
    # Mistakes show before the model takes its time to load.
    questions = parse_questions(typed)
    pictures = [read_image(image) for image in images]
    loaded = options.load_model(model, device, dtype)
    with err.status("Answering..."):
        response = loaded.system_one(state, questions, pictures, permutation_average=both_orders)
    if as_json:
        print(json.dumps(response, indent=2))
    else:
        print_response(response, {name: question.instructions for name, question in questions.items()})


def _typed_questions(choices: Pairs, nouls: tuple[str, ...], scores: Pairs) -> dict[str, dict[str, Any]]:
    """Each is named after its type: choice, choice2, ..."""
    by_type: dict[str, Any] = {"choice": choices, "noul": [(text, None) for text in nouls], "score": scores}
    return {
        f"{kind}{number if number > 1 else ''}": {"type": kind, "instructions": text, "criteria": _split(listed)}
        for kind, asked in by_type.items()
        for number, (text, listed) in enumerate(asked, 1)
    }


def _split(listed: str | None) -> list[str] | None:
    """Read as a CSV row, so that a quoted option can hold a comma."""
    if listed is None:
        return None
    return [option.strip() for row in csv.reader(listed.splitlines(), skipinitialspace=True) for option in row]
