"""`eojev demo`"""

from pathlib import Path

import click

from eojev.cli.console import out
from eojev.cli.run import run
from eojev.samples import sample


@click.command()
@click.option("--out", "-o", "folder", default="eojev-demo", show_default=True, type=click.Path(path_type=Path))
def demo(folder: Path) -> None:
    """Find the road in a bundled aerial photo, with the small model (a 1 GB download)."""
    photo, task = str(sample("yellowstone_road.jpg")), str(sample("road.yaml"))
    arguments = [photo, "--task", task, "--tile", "200", "--model", "small", "--out", str(folder)]
    run.main(arguments, standalone_mode=False)
    out.print(f"Open {folder / 'road.png'} to see the map.", soft_wrap=True)
