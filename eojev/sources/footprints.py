"""One chip around each footprint of a vector file."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import rasterio.features
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError
from eojev.core.names import distinct_names
from eojev.core.progress import progress
from eojev.imagery import grids
from eojev.imagery.cube_axes import is_cube
from eojev.imagery.projection import WGS84, densified, in_degrees
from eojev.sources.attributes import FOOTPRINT_ID, labels_in
from eojev.sources.base import SceneStack
from eojev.sources.chip import Chip
from eojev.sources.framing import authors_window, centred_window, outlined
from eojev.sources.label_dates import falls_in, periods_of_labels
from eojev.sources.reading_order import nearby_first
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import SourceSpec
from eojev.sources.viewer import Look
from eojev.tasks.task import Task


class FootprintSource(SceneSource):
    """Through time, all footprints at the first date come first, then all at the second, and so on."""

    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        assert self.footprints is not None
        self._vectors = self.footprints
        if not self.is_a_series:
            self.overlaps.refuse_unclear_dates()
        self._window = authors_window if task.presentation.crop else centred_window
        self._touching = self._footprints_and_scenes()
        self._kept = self._in_the_area_of_interest()
        self._ids = self._vectors.ids()
        times = [stack.time for stack in self.stacks]
        # One stack of each time, and for each stack the number of its time.
        _, self._times, self._time_of_stack = np.unique(times, return_index=True, return_inverse=True)
        own = self._vectors.attributes.take(self._kept) if self._vectors.attributes.num_columns else pa.table({})
        self._labels = labels_in(own, task, "features'")
        dates = [stack.date for stack in self.stacks if stack.date]
        self._periods = periods_of_labels(self._vectors.name, own, dates) if any(self._labels.values()) else None
        self.attributes = self._through_time(own) if self.is_a_series else own

    def __len__(self) -> int:
        return len(self._kept) * len(self._times)

    def outline(self, index: int) -> Chip:
        footprint, time = self._locate(index)
        stack = self.stacks[self._times[time]]
        prefix = f"{stack.time}/" if len(self._times) > 1 else ""
        chip = replace(self._new_chip(index, prefix + self._ids[footprint]), labels=self._labels_of(index, stack.date))
        if self._vectors.geometries[footprint] is None:
            return chip.without_data("the feature has no geometry")
        scenes = self._scenes_under(footprint, time)
        is_outside = not (scenes or self._scenes_under(footprint))
        chip = replace(chip, geometry=self._geometry_of_footprint(footprint, is_outside))
        return replace(chip, scene=scenes[0]) if scenes else chip.without_data("outside the imagery")

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        if chip.scene is None:
            return chip
        footprint, time = self._locate(chip.index)
        scene = self._best_scene(footprint, time)
        stack = self.stacks[scene]
        is_placed_already = stack.grid.crs == self.stacks[0].grid.crs == self.crs
        shape = chip.geometry if is_placed_already else self._vectors.whole_on(stack.grid, footprint)
        if shape is None:
            return chip.without_data("the feature is too large for the imagery's CRS")
        grid = self._window(shape, stack.grid, self.spec)
        under = _pixels_under(shape, grid)
        look = Look.at(stack.scenes, grid)
        chip = self.viewer.show(replace(chip, scene=scene), look, band_statistics)
        if not look.valid[under].any():
            area = None if chip.area_m2 is None else 0.0
            return replace(chip, area_m2=area).without_data("no valid pixels under the feature")
        if self.task.presentation.outline and chip.pictures:
            chip = outlined(chip, shape, grid)
        return replace(chip, area_m2=_imaged_area(shape, under, look))

    def by_place(self, indices: Iterable[int]) -> Iterator[tuple[list[int], list[int]]] | None:
        """A cube computes a whole chunk for any pixel of it, so scattered footprints would each cost one."""
        if not any(map(is_cube, self.spec.objects)):
            return None
        return nearby_first(np.fromiter(indices, int), self._boxes, self.spec, self.stacks[0].grid)

    @functools.cached_property
    def _boxes(self) -> np.ndarray:
        """The bounds of each kept footprint, in pixels. Zero for one that is not on the first stack."""
        grid = self.stacks[0].grid
        numbers, shapes = self._vectors.clipped_to(grid)
        boxes = np.zeros((len(self._vectors.geometries), 4))
        boxes[numbers] = shapely.bounds(shapes) / grid.transform.a
        return boxes[self._kept]

    def _locate(self, index: int) -> tuple[int, int]:
        """The numbers of a chip's footprint and of its time."""
        time, place = divmod(index, len(self._kept))
        return int(self._kept[place]), time

    def _labels_of(self, index: int, date: str | None) -> dict[str, str]:
        place = index % len(self._kept)
        if self._periods and not falls_in(date, self._periods[place]):
            return {}
        return {name: keys[place] for name, keys in self._labels.items() if place in keys}

    def _through_time(self, own: pa.Table) -> pa.Table:
        """Each chip's date and footprint, and then the footprint's `own` attributes."""
        places = np.tile(np.arange(len(self._kept)), len(self._times))
        table = self._dates_of(np.repeat(self._times, len(self._kept)))
        table = table.append_column(FOOTPRINT_ID, pa.array(self._ids).take(self._kept[places]))
        for name, column in zip(distinct_names(own.column_names, table.column_names), own.columns, strict=True):
            table = table.append_column(name, column.take(places))
        return table

    def _fingerprints(self) -> dict[str, str]:
        return super()._fingerprints() | {"features": self._vectors.fingerprint()}

    def _footprints_and_scenes(self) -> np.ndarray:
        """[2, pairs]: each footprint with each scene that it touches, sorted."""
        pairs = []
        clipped_to = functools.lru_cache(maxsize=1)(self._vectors.clipped_to)  # The dates of a site share their grid.
        for scene, stack in enumerate(progress(self.stacks, "Placing features", delay=2)):
            footprints, _ = clipped_to(stack.grid)
            pairs.append(np.stack([footprints, np.full(len(footprints), scene)]))
        joined = np.concatenate(pairs, axis=1)
        return joined[:, np.argsort(joined[0], kind="stable")]

    def _scenes_under(self, footprint: int, time: int | None = None) -> list[int]:
        """Of one time, or of any."""
        footprints, scenes = self._touching
        start, stop = np.searchsorted(footprints, [footprint, footprint + 1])
        found = scenes[start:stop]
        if time is not None:
            found = found[self._time_of_stack[found] == time]
        return found.tolist()

    def _in_the_area_of_interest(self) -> np.ndarray:
        """The numbers of those footprints, or of all if there is none."""
        on_the_imagery = self._touching[0]
        if self.aoi is None:
            if not len(on_the_imagery):
                raise self._vectors.nothing_overlaps(self.stacks[0].name, self.stacks[0].grid)
            return np.arange(len(self._vectors.geometries))
        extent = grids.of_extent(self._vectors.geometries, CRS(self._vectors.crs))
        area = self.aoi.area_on(extent)
        shapely.prepare(area)
        kept = np.flatnonzero(shapely.intersects(area, self._vectors.geometries))
        if not np.isin(kept, on_the_imagery).any():
            raise InputError(f"no feature of {self._vectors.name} lies in both the area of interest and the imagery")
        return kept

    def _geometry_of_footprint(self, footprint: int, is_outside: bool) -> shapely.Geometry | None:
        first = self.stacks[0].grid
        if first.crs != self.crs:
            crs = CRS(self._vectors.crs)
            return in_degrees(densified(self._vectors.geometries[footprint], crs, WGS84), crs)
        shape = self._vectors.whole_on(first, footprint)
        is_torn_by_the_projection = is_outside and shape is not None and shape.intersects(grids.outline(first))
        return None if is_torn_by_the_projection else shape

    def _best_scene(self, footprint: int, time: int) -> int:
        """The first that shows the most of it without cloud and, among those, the most around it."""
        scenes = self._scenes_under(footprint, time)
        if len(scenes) == 1:
            return scenes[0]
        best, best_shares = scenes[0], (0.0, 0.0)
        for scene in scenes:
            shares = self._clear_shares(footprint, self.stacks[scene])
            if shares > best_shares:
                best, best_shares = scene, shares
            if shares == (1, 1):
                break
        return best

    def _clear_shares(self, footprint: int, stack: SceneStack) -> tuple[float, float]:
        """Of the footprint, and of its chip."""
        shape = self._vectors.whole_on(stack.grid, footprint)
        if shape is None:
            return 0.0, 0.0
        grid = self._window(shape, stack.grid, self.spec)
        look = Look.at(stack.scenes, grid)
        clear = look.valid & ~look.clouds()
        return float(clear[_pixels_under(shape, grid)].mean()), float(clear.mean())


def _pixels_under(shape: shapely.Geometry, grid: GeoBox) -> np.ndarray:
    return rasterio.features.geometry_mask([shape], grid.shape.yx, grid.transform, all_touched=True, invert=True)


def _imaged_area(shape: shapely.Geometry, under: np.ndarray, look: Look) -> float | None:
    """`under` marks the pixels that `shape` touches."""
    grid, seen = look.grid, under & look.valid
    pixel_area = grids.mean_pixel_area(grid, seen)
    if pixel_area is None:
        return None
    if shape.area and not look.valid[under].all():
        patches = rasterio.features.shapes(seen.view(np.uint8), seen, transform=grid.transform)
        imaged = shapely.union_all([shapely.geometry.shape(patch) for patch, _ in patches])
        shape = shape.intersection(imaged).intersection(grids.outline_on(look.scenes[0].grid, grid))
    return shape.area / abs(grid.transform.determinant) * pixel_area
