"""Results as an xarray Dataset: on the grid of their tiles or else by id and, through time, by date."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError, needs_extra
from eojev.core.names import distinct_names
from eojev.export.cells import NUMBER_BANDS, Bands, Cells, TiledRows, numbers, probabilities, settled, top_option
from eojev.export.tables import centres_of
from eojev.imagery import grids
from eojev.imagery.mosaic import grid_over
from eojev.overlays.view import RunView
from eojev.sources.attributes import DATE, FOOTPRINT_ID
from eojev.store.groups import sites_of
from eojev.store.table import positions_of
from eojev.tasks.options import option_names

with needs_extra("xarray", "to_xarray"):
    import xarray
    from odc.geo.xr import xr_coords

MOST_CELLS_PER_TILE = 100  # Past this, the scenes lie so far apart that their grid would be nearly all empty.
MOST_CELLS_ANYWAY = 4_000_000


class Variable(NamedTuple):
    name: str
    values: np.ndarray  # [time, places...] or, with `options`, [time, option, places...]
    attributes: dict[str, Any]
    options: Sequence[str] = ()


class OnGrid:
    """Tiles as the cells of one raster, as in the run's GeoTIFFs."""

    def __init__(self, view: RunView) -> None:
        self._view = view
        self._rows: dict[str, list[tuple[int, TiledRows]]] = {}  # by question, each with the number of its time
        dates = view.manifest.dates
        if len(set(view.manifest.sites)) > 1 and not all(scene.grid.crs for scene in view.manifest.scenes):
            raise InputError("the run's scenes have no CRS, so they share no grid; use to_pandas")
        if not dates:
            view.manifest.overlaps().refuse_several_times()
        for name in view.questions:
            found = [(record, TiledRows.of(view, name, scene)) for scene, record in enumerate(view.manifest.scenes)]
            self._rows[name] = [(dates.index(each.date) if each.date else 0, rows) for each, rows in found if rows]
        self._grid = _one_grid([rows.grid for own in self._rows.values() for _, rows in own])
        self.coordinates: dict[Any, Any] = dict(xr_coords(self._grid))
        self.dimensions = self._grid.dimensions

    def values(self, name: str, bands: Bands, count: int) -> np.ndarray:
        times = max(1, len(self._view.manifest.dates))
        values = np.full((times, count, *self._grid.shape.yx), np.nan, np.float32)
        for time, rows in self._rows[name]:
            _lay_under(values[time], self._grid, rows.cells(bands))
        return values


class ById:
    """Footprints and whole images, each with a point inside it."""

    def __init__(self, view: RunView) -> None:
        self._view = view
        table, dates = view.table, view.manifest.dates
        ids, self._times = table["id"], np.zeros(len(table), int)
        if dates:
            if view.manifest.source.footprints:
                ids = table[FOOTPRINT_ID]
            else:
                ids = pa.array(sites_of(table, view.manifest)).cast(pa.string())
            self._times = pc.index_in(table[DATE], pa.array(dates)).to_numpy()
        distinct = pc.unique(ids)
        self._places = pc.index_in(ids, distinct).to_numpy()
        self.dimensions = ("id",)
        self.coordinates: dict[Any, Any] = {"id": distinct.to_numpy(zero_copy_only=False)}
        if view.manifest.crs:
            _, first_rows = np.unique(self._places, return_index=True)
            centres = centres_of(table["geometry"].take(first_rows), view.manifest.crs)
            self.coordinates |= {axis: ("id", along) for axis, along in centres.items()}

    def values(self, name: str, bands: Bands, count: int) -> np.ndarray:
        view = self._view
        positions = positions_of(view.table, name)
        positions = positions[pc.equal(view.table["status"].take(positions), "ok").to_numpy()]
        rows = view.table.take(positions)
        if rows["options"].null_count < len(rows):
            raise InputError(f"the rows give {name!r} their own options, which one axis cannot hold; use to_pandas")
        values = np.full((max(1, len(view.manifest.dates)), count, len(self.coordinates["id"])), np.nan, np.float32)
        values[self._times[positions], :, self._places[positions]] = bands(rows, view.questions[name])
        return values


def to_xarray(view: RunView) -> xarray.Dataset:
    layout = OnGrid(view) if view.manifest.tile else ById(view)
    coordinates = dict(layout.coordinates)
    variables = [variable for name in view.questions for variable in _variables_of(view, name, layout)]
    names = distinct_names([each.name for each in variables], taken=[*map(str, coordinates), "time"])
    arrays = {}
    for name, variable in zip(names, variables, strict=True):
        option_axes = []
        if variable.options:
            option_axes = distinct_names([f"{variable.name.removesuffix('_probabilities')}_option"], taken=names)
            coordinates[option_axes[0]] = list(variable.options)
        dimensions = ["time", *option_axes, *layout.dimensions]
        encoding = {"grid_mapping": "spatial_ref"} if "spatial_ref" in coordinates else {}
        arrays[name] = xarray.Variable(dimensions, variable.values, variable.attributes, encoding)
    dataset = xarray.Dataset(arrays, coordinates)
    return dataset.assign_coords(time=_times(view.manifest.dates)) if view.manifest.dates else dataset.isel(time=0)


def _variables_of(view: RunView, name: str, layout: OnGrid | ById) -> Iterator[Variable]:
    question = view.questions[name]
    options = option_names(question)
    spread = layout.values(name, probabilities, len(options))
    described: dict[str, Any] = {"long_name": name, "question": question.instructions}
    if question.number:
        described |= {"units": question.number.unit, "calibration": " and ".join(view.distinct("calibration", name))}
        value, *others = layout.values(name, numbers, len(NUMBER_BANDS)).swapaxes(0, 1)
        yield Variable(name, value, described)
        for band, values in zip(NUMBER_BANDS[1:], others, strict=True):
            yield Variable(f"{name}_{band}", values, described | {"long_name": f"{name} ({band})"})
    else:
        meanings = " ".join("_".join(option.split()) for option in options)
        described |= {"flag_values": np.arange(len(options), dtype=np.float32), "flag_meanings": meanings}
        yield Variable(name, top_option(spread).astype(np.float32), described)
        yield Variable(f"{name}_probability", spread.max(1), {})
    if view.is_judged(name):
        accepted = top_option(layout.values(name, settled, len(options))).astype(np.float32)
        yield Variable(f"{name}_accepted", accepted, described | {"policy": view.promise(name)})
    yield Variable(f"{name}_probabilities", spread, {}, options)


def _times(dates: Sequence[str]) -> np.ndarray:
    """Days as datetimes. Years, months and mere numbers stay as they are written."""
    are_days = all(len(date) == len("2024-05-01") and date.count("-") == 2 for date in dates)
    return np.array(dates, "datetime64[ns]" if are_days else str)


def _one_grid(own: Sequence[GeoBox]) -> GeoBox:
    if not own:
        raise InputError("the run has no chips yet")
    grid = grid_over(own)
    most_cells = max(MOST_CELLS_ANYWAY, MOST_CELLS_PER_TILE * sum(each.width * each.height for each in set(own)))
    if grid.width * grid.height > most_cells:
        raise InputError("the run's scenes lie too far apart for one grid; use to_geopandas, or run each by itself")
    return grid


def _lay_under(values: np.ndarray, grid: GeoBox, cells: Cells) -> None:
    """Fills the cells of `values` that are still empty, each from the cell under its centre."""
    left, top, right, bottom = grids.pixel_bounds(grid, grids.outline_on(cells.grid, grid).bounds)
    part = values[:, top:bottom, left:right]
    if part.size:
        window = grids.window(grid, left, top, right - left, bottom - top)
        np.copyto(part, grids.resampled(cells.values, cells.grid, window), where=np.isnan(part))
