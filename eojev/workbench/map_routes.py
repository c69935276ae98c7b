"""What the map asks for: tiles, what lies at a place, and the chips in a box."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat
from starlette.responses import Response

from eojev.core.errors import InputError
from eojev.export.map_frame import Sheets
from eojev.labelling.cards import Json
from eojev.sources.base import Source
from eojev.store.backdrops import view_drawn
from eojev.workbench.bench import MOST_CHIPS_AT_ONCE, Bench
from eojev.workbench.chip_map import ChipMap
from eojev.workbench.descriptions import describe_ask
from eojev.workbench.imagery_tiles import ImageryTiles
from eojev.workbench.layers import Layer, codes_of_chips, tile_of_codes
from eojev.workbench.plane import TILE, Plane
from eojev.workbench.routing import Routes, picture_response

MOST_LABELS_MARKED = 3_000

Coordinate = Annotated[FiniteFloat, Field(gt=-1e12, lt=1e12)]


class OnASheet(BaseModel):
    sheet: int


class Tile(OnASheet):
    zoom: int = Field(ge=-30, le=10)
    column: int = Field(gt=-(2**31), lt=2**31)
    row: int = Field(gt=-(2**31), lt=2**31)


class ImageryTile(Tile):
    view: int = Field(ge=0)


class LayerTile(Tile):
    question: str
    layer: Layer


class Place(OnASheet):
    question: str
    x: Coordinate
    y: Coordinate
    reach: Coordinate


class Area(OnASheet):
    question: str
    left: Coordinate
    top: Coordinate
    right: Coordinate
    bottom: Coordinate

    @property
    def box(self) -> tuple[float, float, float, float]:
        return self.left, self.top, self.right, self.bottom


class MapRoutes:
    def __init__(self, bench: Bench, source: Source) -> None:
        run = bench.work.run
        self._bench, self._source = bench, source
        self._plane = Plane.of(run.manifest)
        self._imagery = ImageryTiles(run, source, self._plane)
        self.chips = ChipMap(run, self._plane)

    def add_to(self, routes: Routes) -> None:
        routes.get("/imagery", self.imagery)
        routes.get("/layer", self.layer)
        routes.get("/place", self.place)
        routes.get("/area", self.area)
        routes.get("/labels", self.labels)

    def describe(self) -> Json:
        grid = self._plane.grid
        return {
            "size": [grid.width, grid.height],
            "extent": self.chips.extent or [0, 0, grid.width, grid.height],
            "tile": TILE,
            "sheets": Sheets.of(self._bench.work.run.manifest).titles,
            "views": [view.name for view in self._source.viewer.views],
            "view": view_drawn(self._source.stacks[0]),
        }

    def imagery(self, tile: ImageryTile) -> Response:
        if tile.view >= len(self._source.viewer.views):
            raise InputError(f"the run has no view {tile.view}")
        return picture_response(self._imagery.tile(tile.sheet, tile.view, tile.zoom, tile.column, tile.row))

    def layer(self, tile: LayerTile) -> Response:
        """Empty while there are no answers to show."""
        answers = self._bench.visible_answers()
        if answers is None:
            return Response()
        labels = self._bench.ledger.labels_of(tile.question) if tile.layer == "accepted" else {}
        codes = codes_of_chips(answers, tile.question, tile.layer, labels)
        return Response(tile_of_codes(self.chips.tile(tile.sheet, tile.zoom, tile.column, tile.row), codes))

    def place(self, place: Place) -> Json:
        chip = self.chips.nearest(place.x, place.y, place.reach, place.sheet)
        return {
            "coordinates": self._plane.describe(place.x, place.y),
            "pixelMetres": self._plane.pixel_metres(place.x, place.y),
            "ask": None if chip is None else describe_ask(self._bench, chip, place.question),
        }

    def area(self, area: Area) -> list[int]:
        chips, _ = self.chips.centred_in(area.box, area.sheet)
        if len(chips) > MOST_CHIPS_AT_ONCE:
            raise InputError(f"that box holds {len(chips):,} chips, and one label takes up to {MOST_CHIPS_AT_ONCE:,}")
        return chips.tolist()

    def labels(self, area: Area) -> list[tuple[float, float, str]]:
        """The place and the label of each or, of very many, of an even share."""
        labels = self._bench.ledger.labels_of(area.question)
        chips, centres = self.chips.centred_in(area.box, area.sheet, among=np.fromiter(labels, int))
        some = slice(None, None, 1 + len(chips) // MOST_LABELS_MARKED)
        marked = zip(chips[some].tolist(), centres.T[some].tolist(), strict=True)
        return [(x, y, labels[chip].label) for chip, (x, y) in marked]
