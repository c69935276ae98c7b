"""`eojev review`, `evaluate`, `calibrate`, `apply` and `estimate`. None of them loads a model."""

import json
import webbrowser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import eojev
from eojev.cli import options
from eojev.cli.console import out, print_summary, print_table
from eojev.core.units import area_unit

Files = tuple[str, ...] | None
Row = tuple[str, ...]

SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
assume_random = click.option("--assume-random", is_flag=True, help="Labels with no draw column are a random sample.")


@click.command()
@options.run_folder
@click.option("--random", type=int, metavar="N", help="An audit, for calibrate and estimate.")
@click.option("--uncertain", type=int, metavar="N", help="The answers that most need a person.")
@click.option("--diverse", type=int, metavar="N", help="Chips of every kind, for teach.")
@options.labels
@options.one_question
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
@options.moved_source
@options.output("The page's HTML file.  [default with a queue: review.html]", suffix=".html", required=False)
@click.option("--port", type=click.IntRange(0, 65535), help="Of the workbench.  [default: a free one]")
@click.option("--browser/--no-browser", default=True, help="Open the workbench in a browser.")
def review(run: Path, output: Path | None, browser: bool, **settings: Any) -> None:
    """Teach, certify and finish a run in your browser, on a map.

    With --random, --uncertain or --diverse, write those chips into one file instead, for someone else to label.
    """
    if output or any(settings[queue] is not None for queue in ("random", "uncertain", "diverse")):
        output = output or Path("review.html")
        count = eojev.review(run, output, **settings)
        out.print(f"Open {output} to label {count:,} chips. It saves {output.stem}-labels.csv.", soft_wrap=True)
        return
    workbench = eojev.review(run, browser=False, **settings)
    out.print(f"The workbench is at {workbench.url}", soft_wrap=True)
    out.print("It saves every label as you go. Ctrl-C stops it, and the same command goes on.", soft_wrap=True)
    if browser:
        webbrowser.open(workbench.url)
    workbench.wait()


@click.command()
@options.run_folder
@click.argument("other", required=False, type=click.Path(path_type=Path))
@options.labels
@options.as_json
@options.output("An HTML report.", suffix=".html", required=False)
@options.moved_source
def evaluate(run: Path, other: Path | None, labels: Files, as_json: bool, output: Path | None, source: Files) -> None:
    """Score a run's answers against labels. With OTHER, also compare two runs on the same chips."""
    from eojev.trust.metric_lines import metric_lines

    evaluation = eojev.evaluate(run, labels, other=other)
    if as_json:
        print(json.dumps(evaluation, indent=2))
    else:
        for name, metrics in evaluation.items():
            question = evaluation.view.questions[name]
            print_table(f"{name}: {question.instructions}", metric_lines(metrics, question))
            if evaluation.view.is_judged(name):
                out.print(f"Accepted answers: {evaluation.view.promise(name)}", soft_wrap=True)
    if output:
        evaluation.report(output, source)
        options.announce(output, as_json)


@click.command()
@options.run_folder
@options.labels
@click.option("--max-error", default=0.1, show_default=True, type=SHARE, help="Among accepted answers.")
@click.option("--confidence", default=0.9, show_default=True, type=SHARE)
@click.option("--threshold", type=click.FloatRange(0, 1), help="Accept from this probability up, uncertified.")
@click.option("--hold-back/--no-hold-back", default=True, help="Accept no chip that is unlike the run's.")
@assume_random
@options.output("A JSON file.", default="policy.json", suffix=".json")
def calibrate(run: Path, labels: Files, output: Path, **settings: Any) -> None:
    """Certify which answers to accept, from a random audit. Numbers get conformal intervals."""
    from eojev.core.files import refuse_other_content

    refuse_other_content(output, "eojev-policy")
    policy = eojev.calibrate(run, labels, **settings)
    policy.save(output)
    out.print(str(policy))
    options.announce(output)


@click.command()
@options.run_folder
@options.head
@options.policy
@options.labels
@click.option("--relabel", is_flag=True, help="Let these labels replace different earlier ones.")
@click.option("--remove", multiple=True, type=click.Choice(["head", "policy", "labels"]), help="Take one off the run.")
def apply(run: Path, **settings: Any) -> None:
    """Update a run's table and maps with a head, a policy or labels."""
    print_summary(eojev.apply(run, **settings))


@click.command()
@options.run_folder
@options.labels
@click.option("--confidence", default=0.95, show_default=True, type=SHARE)
@assume_random
@options.as_json
def estimate(run: Path, labels: Files, as_json: bool, confidence: float, assume_random: bool) -> None:
    """Counts, areas and totals from a random audit, corrected for the model's errors."""
    estimates = eojev.estimate(run, labels, confidence=confidence, assume_random=assume_random)
    if as_json:
        print(json.dumps(estimates, indent=2))
        return
    header = ("", "mapped", "estimate", f"{100 * confidence:g}% interval")
    for name, totals in estimates.items():
        for date, found in totals.get("dates", {None: totals}).items():
            what = f"{name} on {date}" if date else name
            for measure, rows in _estimate_tables(found):
                print_table(f"{what}: {measure}, from {found['labels']:,} random labels", rows, header)


def _estimate_tables(found: dict[str, Any]) -> Iterator[tuple[str, list[Row]]]:
    if "classes" not in found:
        rows = [_row(f"{key} {found[f'{key}_unit']}", found[key]) for key in ("mean", "total") if key in found]
        yield f"mean and total (the mapped values are {found['calibration'] or 'missing'})", rows
        return
    classes = found["classes"]
    yield "chips", [_row(name, figures["chips"], decimals=0) for name, figures in classes.items()]
    areas = {name: figures["area_m2"] for name, figures in classes.items() if "area_m2" in figures}
    if whole := sum(area["estimate"] for area in areas.values()):
        unit, square_metres = area_unit(whole)
        yield f"area in {unit}", [_row(name, area, square_metres) for name, area in areas.items()]


def _row(name: str, figure: dict[str, float], unit: float = 1, decimals: int = 1) -> Row:
    shown = {key: f"{value / unit:,.{decimals}f}" for key, value in figure.items()}
    return name, shown["mapped"], shown["estimate"], f"{shown['low']} to {shown['high']}"
