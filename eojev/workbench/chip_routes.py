"""What the page asks about chips: which come next, their pictures, their lookalikes, and a grid of them."""

from functools import cached_property
from itertools import islice

import numpy as np
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, Response

from eojev.core.errors import InputError
from eojev.labelling.asks import question_json
from eojev.labelling.cards import Json, card_of
from eojev.labels.columns import PICKED_DRAW
from eojev.results.searching import Ranking, compared_feature, search_index_of
from eojev.sources.chip import Chip
from eojev.store.reopening import Reopened
from eojev.store.search_index import SearchIndex
from eojev.workbench.answers import NOTHING
from eojev.workbench.bench import Bench
from eojev.workbench.chip_map import ChipMap
from eojev.workbench.descriptions import describe_ask
from eojev.workbench.layers import Layer, codes_of_chips
from eojev.workbench.routing import UNCHANGING, Routes, picture_response

CHIPS_PROPOSED = 6
CHIPS_IN_A_GRID = 48
THUMBNAIL_SIDE = 192


class OneChip(BaseModel):
    chip: int


class Thumbnail(OneChip):
    view: int = Field(default=0, ge=0)


class Asked(OneChip):
    question: str


class Upcoming(BaseModel):
    question: str
    skipped: set[int] = set()


class GridPage(BaseModel):
    question: str
    layer: Layer | None = None
    code: int | None = None  # Only the chips that have it.
    start: int = Field(default=0, ge=0)


class ChipRoutes:
    def __init__(self, bench: Bench, imagery: Reopened, chip_map: ChipMap | None) -> None:
        self._bench, self._imagery, self._chip_map = bench, imagery, chip_map

    def add_to(self, routes: Routes) -> None:
        routes.get("/card", self.card)
        routes.get("/thumbnail", self.thumbnail)
        routes.get("/ask", self.ask)
        routes.post("/upcoming", self.upcoming)
        routes.get("/lookalikes", self.lookalikes)
        routes.get("/grid", self.grid)

    def card(self, wanted: OneChip) -> Response:
        chip = self._read(wanted.chip)
        questions = self._bench.work.run.questions
        reworded = [question_json(name, own) for name, own in chip.questions.items() if own != questions[name]]
        on_the_map = self._chip_map and self._chip_map.place_of(chip.index)
        card = card_of(chip, self._imagery.source) | {"reworded": reworded, "onTheMap": on_the_map}
        return JSONResponse(card, headers=UNCHANGING)

    def thumbnail(self, wanted: Thumbnail) -> Response:
        images = self._read(wanted.chip).images_to_label
        if not images:
            return Response(status_code=204)
        image = images[min(wanted.view, len(images) - 1)]
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        return picture_response(image)

    def ask(self, asked: Asked) -> Json:
        ask = describe_ask(self._bench, asked.chip, asked.question)
        if ask is None:
            raise InputError("this chip has no picture, or was not asked this question")
        return ask | {"draw": PICKED_DRAW}

    def upcoming(self, wanted: Upcoming) -> Json:
        """With `isAll`, no others will follow."""
        bench = self._bench
        with bench.ledger.lock:
            stage, step, is_busy = bench.stage, bench.ledger.step, bench.worker.is_busy
        proposals = stage.proposals(wanted.question)
        if step != "audit":
            proposals = (each for each in proposals if each.chip not in wanted.skipped)
        asks = []
        for chip, question, draw in islice(proposals, CHIPS_PROPOSED):
            asks.append(self.ask(Asked(chip=chip, question=question)) | {"draw": draw})
        return {"step": step, "asks": asks, "isAll": not is_busy and len(asks) < CHIPS_PROPOSED}

    def lookalikes(self, asked: Asked) -> list[Json]:
        """Of the chips that have no label, most alike first."""
        work = self._bench.work
        spec, store = compared_feature(work.run), work.run.parts.features
        example = store.gather({spec: store.sizes[spec]}, np.array([self._usable_row(asked.chip)["chip"]]))
        if not example.has([spec]).all():
            raise InputError("this chip has no features of images to compare")
        features = example.matrices[spec]
        chips, similarities = self._search_index.similarities(features, features[:0])
        labelled = work.ledger.labelled_chips(asked.question)
        is_open = work.own[asked.question].is_usable[chips] & ~np.isin(chips, labelled)
        ranking = Ranking.of(chips[is_open], similarities[is_open], CHIPS_IN_A_GRID)
        return self._cells(ranking.chips, asked.question, None)

    def grid(self, page: GridPage) -> Json:
        bench, question = self._bench, page.question
        chips = np.flatnonzero(bench.work.own[question].is_usable)
        answers, codes = bench.visible_answers(), None
        if answers and page.layer:
            codes = codes_of_chips(answers, question, page.layer, bench.ledger.labels_of(question))
            if page.layer == "uncertainty":
                chips = answers[question].doubtful_first
            if page.code is not None:
                chips = chips[codes[chips] == page.code]
        shown = chips[page.start : page.start + CHIPS_IN_A_GRID]
        return {"cells": self._cells(shown, question, codes), "total": len(chips), "size": CHIPS_IN_A_GRID}

    @cached_property
    def _search_index(self) -> SearchIndex:
        return search_index_of(self._bench.work.run)

    def _cells(self, chips: np.ndarray, question: str, codes: np.ndarray | None) -> list[Json]:
        cells = []
        for chip in chips.tolist():
            code = NOTHING if codes is None else int(codes[chip])
            cells.append(self.ask(Asked(chip=chip, question=question)) | {"code": code})
        return cells

    def _usable_row(self, chip: int) -> Json:
        work = self._bench.work
        for question in work.questions:
            if row := work.own[question].usable_row(chip):
                return row
        raise InputError(f"the run has no picture of a chip {chip}")

    def _read(self, index: int) -> Chip:
        row = self._usable_row(index)
        chip = self._imagery.source.read(index)
        self._imagery.check_chip(chip, row)
        return chip
