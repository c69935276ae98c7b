"""Labels in a reference raster: its mean over a chip for a number, and otherwise its commonest value."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import exactextract
import numpy as np
import shapely
from exactextract.feature import FeatureSource, JSONFeature
from exactextract.raster import RasterSource
from odc.geo import CRS

from eojev.core.errors import InputError
from eojev.core.progress import progress
from eojev.imagery import grids
from eojev.imagery.files import open_location
from eojev.imagery.product import Product
from eojev.imagery.projection import densified, mended, reach_of
from eojev.imagery.raster import CLASSES, Raster
from eojev.labels.matching import LEAST_COVER, Sheet
from eojev.sources.attributes import DATE
from eojev.sources.label_dates import falls_in
from eojev.sources.overlaps import Extent
from eojev.store.chip_index import ChipIndex
from eojev.tasks.quantity import number_text

log = logging.getLogger(__name__)

# A point or a line is widened by this share of a pixel, so that it has an area to weigh values by.
HAIR = 1e-3
MOST_PIXELS_AT_ONCE = 4_000_000


def sheet_of_raster(location: str, question: str | None, index: ChipIndex) -> Sheet:
    raster = open_location(location)
    if question is None and len(index.questions) > 1:
        raise InputError(f"say which question {raster.name} labels, as in {list(index.questions)[-1]}={raster.name}")
    if raster.header.band_count > 1:
        raise InputError(f"{raster.name} has {raster.header.band_count} bands; a reference raster has one")
    name = question or next(iter(index.questions))
    is_number = index.questions[name].number is not None
    first_rows = index.first_rows()
    shapes = _chips_on(raster, index)
    if dates := _dates_labelled_by(raster, index.manifest.dates):
        shapes[~np.isin(index.table[DATE].take(first_rows).to_numpy(), dates)] = None
    values = values_under(raster, shapes, "mean" if is_number else "majority", index.questions[name].ignore)
    if is_number:
        scale, offset = raster.header.scale_and_offset(1)
        labels = [None if np.isnan(value) else str(np.float32(value * scale + offset)) for value in values]
    else:
        labels = [None if np.isnan(value) else number_text(np.float32(value)) for value in values]
    ids = index.table["id"].take(first_rows).to_pylist()
    return Sheet(raster.name, ids, {name: labels}, {}, uses_codes=True)


def _dates_labelled_by(raster: Raster, dates: Sequence[str]) -> list[str]:
    """Of a run through time: those in the raster's own day, month or year, and if there are none, all."""
    period = Extent(Path(raster.name).stem, raster.grid, (Product.of_raster(raster).date,)).date
    own = [date for date in dates if period and falls_in(date, period)]
    if len(dates) > 1 and not own:
        log.warning("%s: each label holds at all %d dates. A date in its name ties it to one.", raster.name, len(dates))
    return own or list(dates)


def values_under(raster: Raster, shapes: np.ndarray, statistic: str, ignored: Sequence[float] = ()) -> np.ndarray:
    """Each pixel weighs as much as the shape covers of it. NaN where at most half of the shape has data."""
    on_the_raster = np.flatnonzero(shapely.intersects(shapes, grids.outline(raster.grid)))
    values = np.full(len(shapes), np.nan)
    if not len(on_the_raster):
        return values
    polygons = shapes[on_the_raster]
    is_polygon = np.isin(
        shapely.get_type_id(polygons), [shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON]
    )
    polygons[~is_polygon] = shapely.buffer(polygons[~is_polygon], HAIR * raster.grid.transform.a)
    found = exactextract.exact_extract(
        _MaskedRaster(raster, ignored),
        _Polygons(polygons),
        [statistic, "count"],
        max_cells_in_memory=MOST_PIXELS_AT_ONCE,
        output="pandas",
    )
    pixels = shapely.area(polygons) / abs(raster.grid.transform.determinant)
    # Coverage is summed in float32, so exactly half can come out as a little more.
    is_covered = found["count"].to_numpy() > LEAST_COVER * pixels * (1 + 1e-6)
    values[on_the_raster[is_covered]] = found[statistic].to_numpy(float)[is_covered]
    return values


def _chips_on(raster: Raster, index: ChipIndex) -> np.ndarray:
    manifest, grid = index.manifest, raster.grid
    if manifest.crs and grid.crs:
        shapes = shapely.from_wkb(index.table["geometry"].take(index.first_rows()).to_numpy())
        reach = reach_of(grid, CRS(manifest.crs))
        if reach is not None:
            shapely.prepare(reach)
            shapes[~shapely.intersects(reach, shapes)] = None
        return mended(grids.placed_on(grid, densified(shapes, CRS(manifest.crs), grid.crs), manifest.crs))
    if len(set(manifest.sites)) != 1 or not manifest.tile or manifest.scenes[0].grid.to_geobox() != grid:
        raise InputError(
            f"{raster.name} cannot be aligned with the run: both need a CRS, or neither and one scene of the same size"
        )
    corners = index.table.select(["col", "row"]).take(index.first_rows()).to_pylist()
    tiles = [grids.outline(grids.window(grid, each["col"], each["row"], *manifest.tile)) for each in corners]
    return shapely.intersection(tiles, grids.outline(grid))


class _MaskedRaster(RasterSource):
    """Lets exactextract read as the rest of eojev does: north-up, and with the same idea of missing data."""

    def __init__(self, raster: Raster, ignored: Sequence[float]) -> None:
        super().__init__()
        self._ignored = np.array(ignored, np.float32)
        self._raster = raster

    def res(self) -> tuple[float, float]:
        return self._raster.grid.transform.a, -self._raster.grid.transform.e

    def extent(self) -> tuple[float, ...]:
        return tuple(self._raster.grid.boundingbox)

    def srs_wkt(self) -> None:
        return None

    def nodata_value(self) -> None:
        return None

    def read_window(self, col: int, row: int, width: int, height: int) -> np.ndarray:
        if not width or not height:  # for a shape that only touches the edge
            return np.empty((height, width), np.float32)
        (values,) = self._raster.read([1], grids.window(self._raster.grid, col, row, width, height), CLASSES)
        values[np.isin(values, self._ignored)] = np.nan
        return values


class _Polygons(FeatureSource):
    def __init__(self, polygons: np.ndarray) -> None:
        super().__init__()
        self._polygons = polygons

    def count(self) -> int:
        return len(self._polygons)

    def srs_wkt(self) -> None:
        return None

    def __iter__(self) -> Iterator[JSONFeature]:
        for polygon in progress(self._polygons, "Reading labels", delay=2, unit="chip"):
            yield JSONFeature({"geometry": shapely.geometry.mapping(polygon)})
