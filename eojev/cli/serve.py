"""`eojev serve`"""

import functools
import os
from typing import Any

import click

import eojev
from eojev.cli import options


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other address needs EOJEV_API_KEY.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option("--no-key", is_flag=True, help="Serve another address to anyone, without a key.")
@click.option("--queue", default=64, show_default=True, type=click.IntRange(1), help="Requests that may wait.")
@options.head
@options.policy
@options.encoder
@options.model
def serve(host: str, port: int, no_key: bool, queue: int, model: str | None, **settings: Any) -> None:
    """Serve a model over the System One HTTP API."""
    from eojev.asking.serving import serve_model

    name = options.model_name(model, settings["policy"], settings["head"])
    load_model = functools.partial(eojev.load, name, **settings)
    api_key = os.environ.get("EOJEV_API_KEY", "").strip() or None
    serve_model(load_model, host=host, port=port, api_key=api_key, open_to_anyone=no_key, queue_size=queue)
