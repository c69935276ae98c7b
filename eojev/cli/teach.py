"""`eojev teach` and `adapt`"""

from pathlib import Path
from typing import Any

import click

import eojev
from eojev.cli import options
from eojev.cli.console import out, print_table

SCORES = {"head": "this head, cross-validated", "zero_shot": "the model, untaught", "colour": "colour statistics"}


@click.command()
@options.run_folder
@options.labels
@click.option("--features", metavar="A,B", help="Such as model, bands or answers.  [default: by cross-validation]")
@click.option("--per-class", type=click.IntRange(1), metavar="N", help="Use only N random labels of each class.")
@click.option("--use-audit", is_flag=True, help="Also learn from random labels, which then cannot certify.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0), help="For --per-class.")
@options.output("The head's file.", default="head.safetensors", suffix=".safetensors")
def teach(run: Path, labels: Any, features: str | None, output: Path, **settings: Any) -> None:
    """Fit a small head for each labelled question, on the features that the run stored. Loads no model."""
    from eojev.files import refuse_other_content

    refuse_other_content(output, "eojev-head")
    head = eojev.teach(
        run, labels, features=[word.strip() for word in features.split(",")] if features else None, **settings
    )
    head.save(output)
    for name, lesson in head.description.lessons.items():
        form = "{:.1%}" if lesson.metric == "accuracy" else "{:.2f}"
        rows = [
            (SCORES[key], "not measured" if score is None else form.format(score))
            for key, score in lesson.scores.items()
        ]
        metric, count = lesson.metric.replace("r2", "R2"), f"{lesson.scored_labels:,} of {lesson.labels:,}"
        print_table(f"{name}: {metric} on {count} labels; the head reads {', '.join(lesson.features)}", rows)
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
    if history is not None:
        rows = [(f"{entry['step']:,}", f"{entry['accuracy']:.1%}", f"{entry['log_loss']:.3f}") for entry in history]
        if rows:
            print_table(f"Validation on {history[0]['questions']:,} questions", rows, ("step", "accuracy", "log loss"))
        out.print(f"Wrote {folder}. Use it with --model {folder}", soft_wrap=True)
