"""Options that several commands share."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

import eojev
from eojev.cli.console import err, fail, out
from eojev.tasks.bundled import BUNDLED

INTERRUPTED = 130  # the exit status after Ctrl-C

Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


model_to_train = _together(
    click.option("--model", "-m", help="small, quick, a Hub id, a folder or http://...  [default: mx297/EO-Jev]"),
    click.option("--device", help="cpu, cuda or cuda:N.  [default: the first GPU, else cpu]"),
    click.option(
        "--dtype", help="float32, bfloat16 or float16.  [default: bfloat16 where the device has units for it]"
    ),
)
model = _together(
    model_to_train,
    click.option(
        "--quantize", type=click.Choice(["int8"]), help="8-bit weights: half the memory, slightly other answers."
    ),
)


def _by_view(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str] | None:
    """`VALUE` holds for all sources, and `NAME=VALUE` for the one of that name."""
    by_view = {}
    for text in values:
        view, _, value = text.rpartition("=")
        by_view[view] = value
    return by_view or None


def none_if_empty(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...] | None:
    return values or None


def _render_option(name: str, metavar: str, help_text: str) -> Decorator:
    return click.option(name, multiple=True, callback=_by_view, metavar=f"[NAME=]{metavar}", help=help_text)


rendering = _together(
    _render_option("--sensor", "SENSOR", "Such as sentinel2-l2a, landsat-c2, naip, sentinel1 or radar."),
    _render_option("--bands", "R,G,B", "Names, or numbers from 1."),
    _render_option("--offset", "NUMBER", "value = (stored + offset) x scale."),
    _render_option("--scale", "NUMBER", "See --offset."),
    _render_option("--range", "LOW,HIGH", "The values shown as black and as white."),
)
sources = _together(
    click.argument("sources", nargs=-1, required=True),
    click.option("--tile", metavar="SIZE", help="Cut scenes into chips of this many pixels (64) or metres (640m)."),
    click.option("--stride", metavar="SIZE", help="The step between tiles.  [default: --tile]"),
    click.option("--features", metavar="FILE", help="One chip for each feature, at least --tile in size."),
    click.option("--margin", metavar="SIZE", help="Context around a feature.  [default: a quarter of its size]"),
    click.option("--aoi", metavar="FILE|W,S,E,N", help="Only chips that touch this area, or these bounds in degrees."),
    click.option("--pairs/--no-pairs", default=None, help="Each date beside the one before.  [default: by the task]"),
    click.option("--min-valid", type=float, metavar="SHARE", help="Skip chips with less valid ground (0 to 1)."),
    click.option("--max-cloud", type=float, metavar="SHARE", help="Skip chips with more cloud (0 to 1)."),
    rendering,
)
run_folder = click.argument("run", type=click.Path(path_type=Path))
task = click.option("--task", "-t", help=f"A YAML or JSON file, or one of {', '.join(BUNDLED)}.")
labels = click.option(
    "--labels",
    multiple=True,
    metavar="[QUESTION=]FILE",
    callback=none_if_empty,
    help="CSV, JSON Lines, a vector file or a raster. May be repeated.",
)
head = click.option("--head", metavar="FILE", help="From `eojev teach`.")
policy = click.option("--policy", metavar="FILE", help="From `eojev calibrate`.")
encoder = click.option(
    "--encoder", metavar="NAME", help="A Hub id or a folder.  [default: the head's, else facebook/dinov2-small]"
)
moved_source = click.option(
    "--source", multiple=True, callback=none_if_empty, help="Where the imagery is, if it moved or its URL expired."
)
one_question = click.option("--question", "-q", help="Only this question.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def output(
    help_text: str, *, default: str | None = None, suffix: str | None = None, required: bool = True
) -> Decorator:
    def check(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
        if path and suffix and path.suffix.lower() != suffix:
            raise click.BadParameter(f"the file name must end in {suffix}")
        return path

    settings: dict[str, Any] = {"default": default, "show_default": True} if default else {"required": required}
    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option("--out", "-o", "output", type=kind, callback=check, help=help_text, **settings)


def announce(path: Path, beside_json: bool = False) -> None:
    (err if beside_json else out).print(f"Wrote {path}", soft_wrap=True)


def model_name(given: str | None, policy: str | None = None, head: str | None = None) -> str | None:
    """The default model is a 17 GB download, which a head or policy made for a small one would only refuse."""
    from eojev.asking.models import SHORT_NAMES
    from eojev.core.errors import InputError

    if not given and (head or policy):
        binding = eojev.Head.load(head).description.binding if head else eojev.Policy.load(str(policy)).binding
        for short_name, name in SHORT_NAMES.items():
            if binding.model and binding.model.name == name:
                raise InputError(f"{head or policy} was made for the model {short_name}; add --model {short_name}")
    return given


@contextlib.contextmanager
def resumable(what_is_kept: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        fail(f"interrupted. {what_is_kept}, and the same command goes on from there.")
        sys.exit(INTERRUPTED)
