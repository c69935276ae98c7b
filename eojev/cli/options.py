"""Options that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from eojev.cli.console import err

if TYPE_CHECKING:
    from d3_runtime import DecisionModel

Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


model = _together(
    click.option("--model", "-m", help="small, a Hub id or a folder.  [default: mx297/EO-Jev]"),
    click.option("--device", help="cpu, cuda or cuda:N.  [default: the first GPU, else cpu]"),
    click.option("--dtype", help="float32, bfloat16 or float16.  [default: bfloat16 on a GPU, float32 on a CPU]"),
)


def load_model(name: str | None, device: str | None, dtype: str | None) -> "DecisionModel":
    from eojev.models import DEFAULT_MODEL, load

    err.print(f"Loading {name or DEFAULT_MODEL}...", style="dim")
    return load(name or DEFAULT_MODEL, device=device, dtype=dtype)
