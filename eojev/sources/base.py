"""What every source of chips has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError, chunks_under
from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.imagery.scene import Scene
from eojev.sources.chip import Chip
from eojev.sources.overlaps import Extent
from eojev.sources.revisions import revisions_of
from eojev.sources.spec import SourceSpec
from eojev.sources.tiling import Tiling
from eojev.sources.vectors import Vectors
from eojev.sources.viewer import Viewer
from eojev.tasks.questions import Questions
from eojev.tasks.task import Task

CHIPS_PER_READ = 8


@dataclass(frozen=True)
class SceneStack:
    """One area at one time, with a scene for each view. Those on another grid than its own are resampled."""

    name: str
    scenes: tuple[Scene, ...]
    grid: GeoBox
    date: str | None = None  # in a run through time
    ground: shapely.Geometry | None = None  # the part of its grid that some date shows, if that is not all of it
    earlier_date: str | None = None  # of a pair

    @classmethod
    def of(cls, name: str, scenes: Sequence[Scene]) -> "SceneStack":
        return cls(name, tuple(scenes), scenes[0].grid)

    @property
    def time(self) -> str:
        """Its date or its two dates. Empty, unless the run goes through time."""
        return "_".join(filter(None, (self.earlier_date, self.date)))

    @property
    def extent(self) -> Extent:
        return Extent(self.name, self.grid, (self.date,) if self.date else self.dates)

    @property
    def dates(self) -> tuple[str | None, ...]:
        return tuple(scene.product.date for scene in self.scenes)


class Source(ABC):
    """Chips by number, so that any process can read any of them."""

    viewer: Viewer
    crs: CRS | None = None  # of the chips' geometry
    stacks: Sequence[SceneStack] = ()  # where chips are cut from scenes
    tilings: Sequence[Tiling] = ()  # one for each stack, where the chips are tiles
    footprints: Vectors | None = None
    aoi: Vectors | None = None
    attributes: pa.Table | None = None  # a row for each chip, kept in the results
    derived_labels: Mapping[str, str] = {}  # for labels that were computed and not observed, how
    chip_metres: float | None = None  # the side of a chip on the ground, where all are alike

    def __init__(self, spec: SourceSpec, task: Task) -> None:
        self.spec = spec
        self.task = task
        self.questions: Questions = task.questions

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def outline(self, index: int) -> Chip:
        """The chip without its pixels. Cannot fail."""

    @abstractmethod
    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        """The outline `chip` with its pictures and features."""

    @abstractmethod
    def _fingerprints(self) -> dict[str, str]: ...

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Of the inputs' content, by name. They do not change when a file is moved or a URL is signed anew."""
        return self._fingerprints()

    @cached_property
    def revisions(self) -> dict[str, str]:
        """Of the files behind the inputs, by name. Those that cannot be known are left out."""
        files = self._files()
        by_location = revisions_of([location for own in files.values() for location in own])
        joined = {name: "".join(by_location[location] for location in own) for name, own in files.items()}
        return {name: short_digest(revision) for name, revision in joined.items() if revision}

    def _files(self) -> dict[str, list[str]]:
        """The paths and URLs that all chips share."""
        return {}

    @cached_property
    def chip_digests(self) -> pa.Array | None:
        """Where each chip has files of its own, their content. One that failed can then be mended mid-run."""
        return None

    def by_place(self, indices: Iterable[int]) -> Iterator[tuple[list[int], list[int]]] | None:
        """Where the order of reading matters much: a few thousand chips at a time, as given and as best to read."""
        return None

    def read(self, index: int, band_statistics: bool = False) -> Chip:
        outline = self.outline(index)
        try:
            return self._fill(outline, band_statistics).digested()
        except (ImageError, InputError) as error:
            return outline.failed(error)

    def neighbours_among(self, indices: Iterable[int]) -> Iterator[list[int]]:
        """In order, in groups for one thread each. Neighbours share a file's blocks, and a thread decodes its own."""
        return chunks_under(CHIPS_PER_READ, indices, lambda _: 1)

    def read_together(self, indices: Sequence[int], band_statistics: bool = False) -> list[Chip]:
        """The same chips as `read` gives. A source may get neighbours faster than one by one."""
        return [self.read(index, band_statistics) for index in indices]

    def _new_chip(self, index: int, id: str) -> Chip:
        return Chip(index, id, self.task.state, self.task.questions)
