"""`eojev demo`"""

import shlex
from pathlib import Path

import click

import eojev
from eojev.cli import options
from eojev.cli.console import err, out, print_summary
from eojev.samples import sample

TILE = 10  # pixels, of 10 m each


@click.command()
@click.option("--out", "-o", "folder", default="eojev-demo", show_default=True, type=click.Path(path_type=Path))
def demo(folder: Path) -> None:
    """Map the forest in a bundled Sentinel-2 scene from 45 example labels, with a small encoder (an 88 MB download)."""
    err.print("1. Reading the scene in chips of 100 m, as `eojev run --fast` does.", style="bold")
    with options.resumable("The finished chips are kept"):
        results = eojev.run(sample("sentinel2_l2a.tif"), sample("demo_task.yaml"), tile=TILE, fast=True, out=folder)
    if results.head is None:  # Otherwise the demo has run here before, and its user may have taught it more since.
        err.print("2. Learning the classes from 45 model-labelled chips, as `eojev teach` does.", style="bold")
        labels = sample("demo_labels.csv")
        results = eojev.apply(results, head=eojev.teach(results, labels), labels=labels)
    out.print()
    print_summary(results)
    out.print(f"The map is {folder / 'cover.png'}", soft_wrap=True)
    out.print("\nNext, label a random sample in your browser, and certify the map's error rate:")
    out.print(f"  eojev review {shlex.quote(str(folder))}", style="bold", soft_wrap=True)
