"""The command line, in this process."""

from click.testing import CliRunner

from eojev.cli import app


def command(*arguments):
    """An error that the command line would print is raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
