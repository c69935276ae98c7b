"""The tasks that ship with the package, by name."""

from pathlib import Path

BUNDLED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
