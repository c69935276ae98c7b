"""The `eojev` command. Each subcommand imports its heavy dependencies when it runs."""

import gc
import logging
import os
import sys

import click

from eojev.cli import ask, demo, find, run, serve, teach, trust
from eojev.cli.console import NoticeHandler, fail
from eojev.cli.options import INTERRUPTED

# At Python's own 700, a command spends a sixth of its start looking for garbage among the modules that it imports.
OBJECTS_BETWEEN_COLLECTIONS = 50_000


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            from d3_runtime import without_secrets

            raise click.UsageError(without_secrets(error.format_message()), error.ctx) from None
        except KeyboardInterrupt:
            fail("interrupted.")
            sys.exit(INTERRUPTED)


@click.group(
    cls=Commands,
    commands=[
        demo.demo,
        ask.ask,
        run.preview,
        run.run,
        run.export,
        find.find,
        trust.review,
        trust.evaluate,
        trust.calibrate,
        trust.apply,
        trust.estimate,
        teach.teach,
        teach.adapt,
        serve.serve,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="eojev")
def app() -> None:
    """Typed questions about satellite and aerial imagery, with a probability for every answer."""


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    for package in ("eojev", "d3_runtime"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [NoticeHandler()], False
        logger.setLevel(logging.INFO)
    try:
        app(prog_name="eojev")
    except SystemExit as leaving:
        if leaving.code == INTERRUPTED:
            # Python would wait for every reading thread, and one whose server has stalled cannot be stopped.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(INTERRUPTED)
        raise
    except Exception as error:
        from d3_runtime import DecisionError, without_secrets

        if not isinstance(error, DecisionError | OSError):
            raise
        fail(without_secrets(str(error)))
        sys.exit(1)
    finally:
        gc.freeze()  # Python would search all of torch's objects for garbage as it ends, which takes most of a second.
