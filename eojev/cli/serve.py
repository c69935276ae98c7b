"""`eojev serve`"""

import os
from typing import Any

import click

from eojev.cli import options


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other address needs EOJEV_API_KEY.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option("--no-key", is_flag=True, help="Serve another address to anyone, without a key.")
@click.option("--queue", default=64, show_default=True, type=click.IntRange(1), help="Requests that may wait.")
@options.policy
@options.model
def serve(
    host: str, port: int, no_key: bool, queue: int, policy: str | None, model: str | None, **placement: Any
) -> None:
    """Serve a model over the System One HTTP API."""
    from eojev.asking.loaders import loader_of
    from eojev.asking.serving import serve_model

    load_model = loader_of(options.model_name(model, policy), **placement)
    api_key = os.environ.get("EOJEV_API_KEY", "").strip() or None
    serve_model(load_model, policy, host=host, port=port, api_key=api_key, open_to_anyone=no_key, queue_size=queue)
