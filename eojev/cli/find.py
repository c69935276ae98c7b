"""`eojev find`"""

from pathlib import Path
from typing import Any

import click

import eojev
from eojev.cli import options
from eojev.cli.console import print_table

HITS_PRINTED = 10  # beside a file that holds them all
LISTS = ("--like", "--unlike")


class WithLists(click.Command):
    """Click gives an option one value, so `--like a b` is read as `--like a --like b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        listing = None
        for word in args:
            if word.startswith("-"):
                listing = word if word in LISTS else None
            elif listing and spelled_out[-1] != listing:
                spelled_out.append(listing)
            spelled_out.append(word)
        return super().parse_args(ctx, spelled_out)


@click.command(cls=WithLists, options_metavar="")
@options.run_folder
@click.option("--like", multiple=True, metavar="ID_OR_IMAGE...", help="Chips of the run, or images from elsewhere.")
@click.option("--unlike", multiple=True, metavar="ID_OR_IMAGE...", help="Examples of what is not meant.")
@click.option("--text", help='Words, such as "solar panels", for a run of the model quick.')
@click.option("--top", default=50, show_default=True, type=click.IntRange(1), help="How many chips to find.")
@options.output("As for export, but a .png is a contact sheet.", required=False)
@click.option("--model", "-m", help="Where the run's model or encoder is, if it has moved.")
@options.moved_source
def find(run: Path, output: Path | None, source: tuple[str, ...] | None, **query: Any) -> None:
    """Find the chips of a run that look like some examples, or that match some words. RUN comes first."""
    hits = eojev.open_run(run).find(**query)
    written = hits.export(output, source=source) if output else []
    shown = hits[:HITS_PRINTED] if output else hits
    title = f"The first {len(shown)} of {len(hits):,} hits" if len(shown) < len(hits) else "Hits, best first"
    rows = [(id, f"{similarity:.3f}") for id, similarity in zip(shown["id"], shown["similarity"], strict=True)]
    print_table(title, rows, ("id", "similarity"))
    for path in written:
        options.announce(path)
