"""`eojev demo`"""

import click

from eojev.cli.ask import ask
from eojev.samples import sample


@click.command()
@click.pass_context
def demo(context: click.Context) -> None:
    """Ask the small model about a bundled aerial photo."""
    context.invoke(
        ask, images=[str(sample())], noul=["Is there a road?", "Is there a lake?"], state="Aerial photo.", model="small"
    )
