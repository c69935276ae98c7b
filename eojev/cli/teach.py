"""`eojev teach` and `adapt`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import eojev
from eojev.cli import options
from eojev.cli.console import out, print_table

if TYPE_CHECKING:
    from eojev.overlays.description import FitReport

SCORES = {"head": "this head, cross-validated", "zero_shot": "the model, untaught", "colour": "colour statistics"}
SCORES_WITH_HARD_LABELS = {
    "head": "this head, expected on the run",
    "head_on_labels": "this head, on the hard chips that were labelled",
    "zero_shot": "the model, untaught, on those",
    "colour": "colour statistics, on those",
}


@click.command()
@click.argument("runs", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.labels
@click.option("--features", metavar="A,B", help="Such as model, bands or answers.  [default: by cross-validation]")
@click.option("--per-class", type=click.IntRange(1), metavar="N", help="Use only N random labels of each class.")
@click.option("--use-audit", is_flag=True, help="Also learn from random labels, which then cannot certify.")
@click.option("--chip-size", metavar="METRES", help="Of pictures with no place, such as 640m. The head refuses others.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0), help="For --per-class.")
@options.output("The head's file.", default="head.safetensors", suffix=".safetensors")
def teach(
    runs: tuple[Path, ...], labels: tuple[str, ...] | None, features: str | None, output: Path, **settings: Any
) -> None:
    """Fit a small head for each labelled question, on the features that runs stored. Loads no model.

    With several RUNS, give --labels once for each, in their order, or not at all for their own.
    """
    from eojev.core.files import refuse_other_content

    refuse_other_content(output, "eojev-head")
    words = [word.strip() for word in features.split(",")] if features else None
    head = eojev.teach(runs, labels, features=words, **settings)
    head.save(output)
    for name, report in head.description.lessons.items():
        _print_report(name, report)
    options.announce(output)


@click.command()
@options.sources
@options.task
@options.labels
@click.option("--out", "-o", "folder", required=True, type=click.Path(path_type=Path), help="The new checkpoint.")
@click.option("--validation", multiple=True, metavar="SOURCE", help="Labelled chips to judge by, never trained on.")
@click.option("--validation-share", type=float, help="Without --validation, hold out this share.  [default: 0.1]")
@click.option("--replay", metavar="ROWS", help="General questions as JSON Lines.  [default: a bundled list]")
@click.option("--steps", type=int, help="[default: three passes over the labels]")
@click.option("--batch-size", type=int, help="Questions in a step, over all processes.  [default: 16]")
@click.option("--learning-rate", type=float, help="[default: 0.0001]")
@click.option("--text-rank", type=int, help="0 freezes that part.  [default: 32]")
@click.option("--merger-rank", type=int, help="[default: 64]")
@click.option("--vision-rank", type=int, help="[default: 16]")
@click.option("--replay-share", type=float, help="[default: 0.2]")
@click.option("--flips/--no-flips", default=None, help="Flip and rotate images.  [default: flips]")
@click.option("--validate-every", type=int, metavar="STEPS", help="[default: a quarter of the steps]")
@click.option("--seed", type=int, help="[default: 0]")
@options.model_to_train
def adapt(sources: tuple[str, ...], task: str | None, folder: Path, **settings: Any) -> None:
    """Fine-tune a model with LoRA, and write a merged checkpoint. The same command resumes.

    For several GPUs: accelerate launch -m eojev adapt ...
    """
    given = {name: value for name, value in settings.items() if value not in (None, ())}
    with options.resumable("The last saved step is kept"):
        history = eojev.adapt(sources, task, out=folder, **given)
    if history is None:  # Another process of this launch reports.
        return
    if history:
        rows = [(f"{entry['step']:,}", f"{entry['accuracy']:.1%}", f"{entry['log_loss']:.3f}") for entry in history]
        print_table(f"Validation on {history[0]['questions']:,} questions", rows, ("step", "accuracy", "log loss"))
    out.print(f"Wrote {folder}. Use it with --model {folder}", soft_wrap=True)


def _print_report(name: str, report: "FitReport") -> None:
    metric, form = ("accuracy", "{:.1%}") if report.metric == "accuracy" else ("R2", "{:.2f}")
    titles = SCORES_WITH_HARD_LABELS if "head_on_labels" in report.scores else SCORES
    rows = []
    for scorer, score in report.scores.items():
        rows.append((titles[scorer], "not measured" if score is None else form.format(score)))
    labels = f"{report.scored_labels:,} of {report.labels:,} labels"
    print_table(f"{name}: {metric} on {labels}; the head reads {', '.join(report.features)}", rows)
