"""The command line, in this process or in one of its own."""

import subprocess
import sys

from click.testing import CliRunner

from eojev.cli import app


def command(*arguments):
    """An error that the command line would print is raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def real_command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "eojev", *map(str, arguments)], capture_output=True, text=True, **options
    )
