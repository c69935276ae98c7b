"""The table's inputs. Each is made when it is first needed. A peer's script imports this, so it starts quickly."""

import shutil
import uuid
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import eojev

CLASSES = ["open land", "scattered trees", "forest"]
COVER = {"type": "choice", "instructions": "What covers this patch?", "criteria": CLASSES}
TASK = {"state": "Sentinel-2.", "questions": {"cover": COVER}}
CHIP, PICTURE = 64, 256  # pixels: of a scene's chips for an encoder, and of what a decision model sees
CHIPS_ACROSS, LARGE_CHIPS_ACROSS = 30, 550  # The large run is ten Sentinel-2 granules.

Value = TypeVar("Value")


@dataclass(frozen=True)
class Inputs:
    work: Path
    is_large: bool

    def pick(self, small: Value, large: Value) -> Value:
        return large if self.is_large else small

    @property
    def seed(self) -> int:
        return zlib.crc32(self.work.name.encode())

    def new(self, suffix: str = "") -> Path:
        """A path for an output. The one before is deleted."""
        folder = self.work / "output"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder / f"{uuid.uuid4().hex}{suffix}"

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path, mark = self.work / name, self.work / f".{name}.done"
        if not mark.exists():
            self.work.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            mark.touch()
        return path

    @property
    def tiny(self) -> Path:
        """A random checkpoint that is so quick that all the work around it shows."""
        return self.made("tiny", lambda path: _making().write_tiny(path))

    @property
    def task(self) -> Path:
        return self.made("task.json", lambda path: _making().write_json(path, TASK))

    def scene(self, side: int) -> Path:
        return self.made(f"sentinel2_l2a_{side}.tif", lambda path: _making().write_scene(path, side, self.seed))

    def pictures(self, count: int) -> list[Path]:
        folder = self.made(f"pictures-{count}", lambda path: _making().write_pictures(path, count, self.seed))
        return sorted(folder.glob("*/*.jpg"))

    @property
    def chips(self) -> int:
        return self.pick(CHIPS_ACROSS, LARGE_CHIPS_ACROSS) ** 2

    @property
    def run(self) -> Path:
        """A fast pass. The large one is the small one, laid side by side again and again."""
        if self.is_large:
            small = replace(self, is_large=False).run
            return self.made("large-sentinel2_l2a", lambda path: _making().write_large_run(small, path))
        scene = self.scene(CHIP * CHIPS_ACROSS)
        return self.made("small", lambda path: eojev.run(scene, TASK, tile=CHIP, fast=True, out=path))

    def labels(self, draw: str) -> Path:
        """Of other chips for each draw, from the scene's vegetation index."""
        count = self.pick(150, 1_500)
        name = f"{self.run.name}-{draw}.csv"
        return self.made(name, lambda path: _making().write_labels(path, self, draw, count))

    @property
    def head(self) -> Path:
        def teach(path: Path) -> None:
            eojev.teach(self.run, self.labels("diverse"), features=["model"]).save(path)

        return self.made(f"{self.run.name}.safetensors", teach)

    @property
    def policy(self) -> Path:
        def calibrate(path: Path) -> None:
            eojev.calibrate(self.taught, self.labels("random")).save(path)

        return self.made(f"{self.run.name}.json", calibrate)

    @property
    def taught(self) -> Path:
        """The run under its head."""
        return self.made(f"{self.run.name}-taught", lambda path: eojev.apply(_linked(self.run, path), head=self.head))

    def copy_of_run(self) -> Path:
        return _linked(self.run, self.new())

    @property
    def table(self) -> Path:
        """A run with answers to export: 900 rows or a million."""
        if not self.is_large:
            return self.taught
        return self.made("million", lambda path: _making().write_million_rows(path))


def _making() -> Any:
    """It imports torch and GDAL, which must not count against a peer."""
    from benchmarks.table import making

    return making


def _linked(run: Path, path: Path) -> Path:
    """eojev replaces a run's files, and never writes into them."""
    return shutil.copytree(run, path, copy_function=lambda source, target: Path(target).hardlink_to(source))
