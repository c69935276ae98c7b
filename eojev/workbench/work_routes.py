"""What changes the work: labels, undo and the steps. Also its status and its files."""

from typing import Literal

from pydantic import BaseModel, Field
from starlette.responses import FileResponse, Response

from eojev.labelling.cards import Json
from eojev.workbench.bench import MOST_CHIPS_AT_ONCE, Bench
from eojev.workbench.descriptions import describe_status
from eojev.workbench.downloads import Downloads
from eojev.workbench.ledger import Step
from eojev.workbench.routing import Routes
from eojev.workbench.storing import store_in_the_run


class OfAQuestion(BaseModel):
    question: str


class Repeatable(BaseModel):
    request: str = Field(min_length=1, max_length=64)
    step: Step


class Labelling(Repeatable, OfAQuestion):
    chips: list[int] = Field(min_length=1, max_length=MOST_CHIPS_AT_ONCE)
    label: str
    draw: Literal["diverse", "uncertain", "picked", "random"]


class Choice(BaseModel):
    uses_head: bool


class FileName(BaseModel):
    name: str


class WorkRoutes:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._downloads = Downloads(bench)

    def add_to(self, routes: Routes) -> None:
        routes.get("/status", self.status)
        routes.post("/label", self.label)
        routes.post("/undo", self.undo)
        routes.post("/choose", self.choose)
        routes.post("/freeze", self._bench.freeze)
        routes.post("/aim", self._bench.aim)
        routes.post("/stop", self._bench.stop)
        routes.post("/resume", self._bench.resume)
        routes.post("/teach-again", self._bench.teach_again)
        routes.post("/store", self.store)
        routes.get("/downloads", self._downloads.describe)
        routes.post("/write", self.write)
        routes.get("/file", self.file)

    def status(self, wanted: OfAQuestion) -> Json:
        return describe_status(self._bench, wanted.question)

    def label(self, given: Labelling) -> None:
        self._bench.label(given.request, given.step, given.question, given.chips, given.label, given.draw)

    def undo(self, given: Repeatable) -> Json:
        changes = self._bench.undo(given.request, given.step)
        return {"question": changes[0].question, "chips": [change.chip for change in changes]}

    def choose(self, choice: Choice) -> None:
        self._bench.choose(choice.uses_head)

    def store(self) -> list[str]:
        return store_in_the_run(self._bench)

    def write(self, file: FileName) -> None:
        """Apart from fetching the file, so that the page can show that it is working, or why it failed."""
        self._downloads.write(file.name)

    def file(self, file: FileName) -> Response:
        return FileResponse(self._downloads.written(file.name), filename=file.name)
