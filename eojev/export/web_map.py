"""A run as a zoomable map in one HTML page."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from matplotlib.colors import to_hex

from d3_runtime import DecisionError
from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.core.progress import progress
from eojev.export.answer_layer import AnswerLayer
from eojev.export.legend import remarks_on
from eojev.export.map_frame import MapFrame, Sheets
from eojev.export.pages import render_page, write_html
from eojev.export.picture import Imagery, credit_for, imagery_of
from eojev.imagery import grids
from eojev.overlays.view import RunView
from eojev.store.backdrops import Backdrop
from eojev.store.table import option_numbers, positions_of
from eojev.tasks.options import spoken_names

BASE_MAPS = {
    "openstreetmap": ("https://tile.openstreetmap.org/{z}/{x}/{y}.png", "\N{COPYRIGHT SIGN} OpenStreetMap contributors")
}
MOST_CHIPS_LISTED, MOST_ROWS_LISTED = 100_000, 500_000  # Past these, the answers are only pictures.
MOST_SCENES_WITH_IMAGERY = 36
RAMP_STEPS = 64

Json = dict[str, Any]


@dataclass(frozen=True)
class WebMap:
    html: str = field(repr=False)

    @classmethod
    def of(cls, view: RunView, tiles: str | None, credit: str) -> "WebMap":
        base_map = _base_map(tiles, credit) if tiles else None
        return cls(render_page("explore.html", run=view.title, data=_Content(view, base_map).as_json()))

    def _repr_html_(self) -> str:
        return f'<iframe title="Map" style="width:100%;height:560px;border:0" srcdoc="{escape(self.html)}"></iframe>'

    def save(self, path: PathLike) -> None:
        """Write the map as one file.

        Args:
            path: The HTML file.
        """
        write_html(Path(path).expanduser(), self.html)


class _Content:
    """What the page's script reads."""

    def __init__(self, view: RunView, base_map: Json | None) -> None:
        self._view, self._base_map = view, base_map
        run = view.manifest
        self._frame = MapFrame.of(run, has_base_map=base_map is not None)
        self._sheets, self._sheet_of_scene = Sheets.of(run)
        self._imagery = _imagery_of_scenes(view)
        is_small = view.chips_done <= MOST_CHIPS_LISTED and len(view.table) <= MOST_ROWS_LISTED
        if not (is_small or run.scenes):
            raise InputError(f"a map shows up to {MOST_CHIPS_LISTED:,} separate images; export a .gpkg for a GIS")
        self._chips = view.table.take(view.first_rows()) if is_small else view.table.slice(0, 0)
        self._chips = self._chips.filter(pc.field("status") == "ok")
        self._draws_shapes = is_small and run.crs is not None and not run.tile

    def as_json(self) -> Json:
        layers = [AnswerLayer(self._view, name) for name in self._view.questions]
        imagery = [
            self._frame.overlay(rgba, grid, is_photo=True) | {"sheet": sheet}
            for (rgba, grid), sheet in zip(self._imagery, self._sheet_of_scene, strict=True)
            if rgba is not None
        ]
        return {
            "isWebMercator": self._frame.is_web_mercator,
            "hasScale": self._frame.is_web_mercator or self._frame.metres is not None,
            "baseMap": self._base_map,
            "credit": credit_for(self._view, layers),
            "sheets": self._sheets,
            "imagery": imagery,
            "chips": self._listed_chips(),
            "questions": list(map(self._question, layers)),
        }

    def _listed_chips(self) -> Json:
        shapes = self._frame.placed(self._shapes(), self._view.manifest.crs)
        scenes = self._chips["scene"].fill_null(0).to_numpy()
        return {
            "ids": self._chips["id"].to_pylist(),
            "sheets": np.array(self._sheet_of_scene or [0])[scenes].tolist(),
            "boxes": _without_nan(shapely.bounds(shapes)),
            "shapes": shapely.to_geojson(shapes).tolist() if self._draws_shapes else None,
        }

    def _shapes(self) -> np.ndarray:
        run, chips = self._view.manifest, self._chips
        if run.crs:
            return shapely.from_wkb(chips["geometry"].to_numpy())
        if not run.tile:
            return np.array([grids.outline(run.scenes[scene].grid.to_geobox()) for scene in chips["scene"].to_pylist()])
        left, top = chips["col"].to_numpy(), -chips["row"].to_numpy()
        return shapely.box(left, top - run.tile[1], left + run.tile[0], top)

    def _question(self, layer: AnswerLayer) -> Json:
        question, palette = layer.question, layer.palette
        found: Json = {
            "name": layer.name,
            "title": question.instructions or layer.name,
            "remarks": remarks_on(layer, with_promise=True),
            "opacity": layer.opacity,
            "overlays": [] if self._draws_shapes else self._overlays(layer),
        }
        if question.number:
            steps = np.linspace(*palette.get_clim(), RAMP_STEPS)
            found |= {"ramp": palette.get_clim(), "unit": question.number.unit}
        else:
            steps = np.arange(len(question.keys), dtype=float)
            found |= {"options": spoken_names(question), "isJudged": self._view.is_judged(layer.name)}
        found["colours"] = [to_hex(colour) for colour in palette.to_rgba(steps)]
        return found | self._answers(layer, steps)

    def _answers(self, layer: AnswerLayer, steps: np.ndarray) -> Json:
        """For each listed chip. `steps` are the values that have a colour."""
        table = self._view.table
        positions = positions_of(table, layer.name, self._chips["chip"].to_numpy())
        rows = table.take(pa.array(positions, mask=positions < 0))
        is_answered = rows["answer"].is_valid().to_numpy()
        shown = np.where(is_answered, layer.shown_values(rows), np.nan)
        answers = rows["value"].to_numpy() if layer.question.number else option_numbers(rows["answer"], layer.question)
        return {
            "answers": _without_nan(np.where(is_answered, answers, np.nan)),
            "probabilities": _without_nan(rows["probability"].to_numpy().round(3)),
            "colourOf": _without_nan(np.rint(np.interp(shown, steps, np.arange(len(steps))))),
        }

    def _overlays(self, layer: AnswerLayer) -> list[Json]:
        overlays = []
        for scene, sheet in enumerate(self._sheet_of_scene):
            if drawn := layer.over_scene(scene, self._imagery[scene].grid):
                values, grid = drawn
                rgba = layer.palette.to_rgba(np.ma.masked_invalid(values), bytes=True)
                overlays.append(self._frame.overlay(rgba, grid, is_photo=False) | {"sheet": sheet})
        return overlays


def _base_map(tiles: str, credit: str) -> Json:
    url, own_credit = BASE_MAPS.get(str(tiles).lower(), (str(tiles), ""))
    if not all(part in url for part in ("://", "{z}", "{x}")):
        raise InputError(f"tiles is {' or '.join(BASE_MAPS)}, or a URL with {{z}}, {{x}} and {{y}}")
    return {"url": url, "credit": credit or own_credit}


def _imagery_of_scenes(view: RunView) -> Sequence[Imagery]:
    """A run keeps a picture of its first few scenes. The next are read, if the source is still at hand."""
    found = [imagery_of(view, scene) for scene in range(len(view.manifest.scenes))]
    missing = [scene for scene, each in enumerate(found[:MOST_SCENES_WITH_IMAGERY]) if each.rgba is None]
    if missing:
        with contextlib.suppress(DecisionError):
            source = view.reopened().source
            for scene in progress(missing, "Drawing scenes", delay=2):
                found[scene] = Imagery(*Backdrop.of(source, scene, view.table).decode())
    return found


def _without_nan(values: np.ndarray) -> list[Any]:
    """JSON has null in its place."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
