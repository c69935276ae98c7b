"""`eojev run`, `preview` and `export`"""

import sys
from pathlib import Path
from typing import Any

import click

import eojev
from eojev.cli import options
from eojev.cli.console import fail, out, print_summary
from eojev.core.names import counted

SOME_CHIPS_FAILED = 3  # an exit status


@click.command()
@options.sources
@options.task
@click.option("--out", "-o", "folder", required=True, type=click.Path(path_type=Path), help="The run's folder.")
@options.model
@options.head
@options.policy
@click.option("--fast", is_flag=True, help="Only compute quick features to teach a head on; ask nothing.")
@options.encoder
@click.option("--agree", type=float, metavar="SHARE", help="Match the model on this share, such as 0.97, in few calls.")
@click.option("--escalate", is_flag=False, flag_value="", metavar="[MODEL]", help="Ask about what the policy rejects.")
@click.option("--band-statistics/--no-band-statistics", default=True, help="Read every band, for heads to use.")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Processes on this machine, one for each GPU.")
@click.option("--scheduler", metavar="ADDRESS", help="Of a Dask cluster.")
def run(
    sources: tuple[str, ...], task: str | None, folder: Path, model: str | None, escalate: str | None, **settings: Any
) -> None:
    """Answer a task for every chip of a scene, a vector file or a folder. The same command resumes.

    SOURCES are rasters, folders, patterns, URLs, STAC items or collections, JSON Lines rows or AGBD files. Named ones
    (pre=a.tif post=b.tif) are views of the same ground, and several dates of it give a row for each chip and date.
    The exit status is 3 if some chips could not be answered.
    """
    name = options.model_name(model, settings["policy"], settings["head"])
    is_given_alone = escalate == ""
    with options.resumable("The finished chips are kept"):
        results = eojev.run(sources, task, out=folder, model=name, escalate=escalate or is_given_alone, **settings)
    print_summary(results)
    if "error" in results.statuses():
        sys.exit(SOME_CHIPS_FAILED)


@click.command()
@options.sources
@options.task
@options.output("A PNG file.", default="chips.png", suffix=".png")
def preview(sources: tuple[str, ...], task: str | None, output: Path, **settings: Any) -> None:
    """Show what the model would see: the rendering, some chips and their count. Loads no model."""
    from eojev.core.outputs import write_output
    from eojev.export.preview import draw_preview, sample_chips
    from eojev.imagery.recipes import report
    from eojev.sources.kinds import open_source
    from eojev.sources.spec import SourceSpec

    spec = SourceSpec.parse(sources, **settings)
    spec.refuse_to_overwrite(output)
    source = open_source(spec, eojev.Task.load(task))
    report(source.viewer.renderings)
    chips = sample_chips(source)
    write_output(output, draw_preview(source, chips).png())
    size = f" of {source.chip_metres:,.0f} m" if source.chip_metres else ""
    out.print(counted(len(source), "chip") + size)
    if chips[0].status == "ok" and chips[0].state:
        out.print(f"State: {chips[0].state}", soft_wrap=True)
    for name, question in chips[0].questions.items():
        choices = question.option_texts("no", "yes")
        out.print(f"{name} ({question.kind}): {question.instructions} {choices}", soft_wrap=True)
    for chip in chips:
        if chip.status == "error":
            fail(str(chip.message))
    options.announce(output)


@click.command()
@options.run_folder
@options.output("Its ending picks the format: .parquet, .gpkg, .geojson, .csv, .jsonl, .tif or .png.")
@options.one_question
def export(run: Path, output: Path, question: str | None) -> None:
    """Write a run's results in another format."""
    for path in eojev.open_run(run).export(output, question):
        options.announce(path)
