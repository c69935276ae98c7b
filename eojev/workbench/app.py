"""The workbench's addresses."""

from importlib import resources
from pathlib import PurePosixPath

from pydantic import BaseModel
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Router
from starlette.types import ASGIApp

from eojev.export.pages import render_page
from eojev.store.reopening import Reopened
from eojev.workbench.bench import Bench
from eojev.workbench.chip_routes import ChipRoutes
from eojev.workbench.descriptions import describe_run
from eojev.workbench.guard import Guard
from eojev.workbench.map_routes import MapRoutes
from eojev.workbench.routing import Routes
from eojev.workbench.work_routes import WorkRoutes

ASSET_FOLDERS = ("", "labelling", "leaflet", "workbench")
ASSET_TYPES = {".js": "text/javascript", ".css": "text/css"}


class Asset(BaseModel):
    name: str


def create_app(bench: Bench, imagery: Reopened, token: str) -> ASGIApp:
    """No request names a file. It picks from the bundled assets, the run's chips or the downloads."""
    routes = Routes(bench.work.questions)
    map_routes = MapRoutes(bench, imagery.source) if bench.work.run.manifest.scenes else None
    if map_routes:
        map_routes.add_to(routes)
    ChipRoutes(bench, imagery, map_routes.chips if map_routes else None).add_to(routes)
    WorkRoutes(bench).add_to(routes)
    run = describe_run(bench) | {"map": map_routes and map_routes.describe()}
    assets = _bundled_assets()
    modules = [name for name in assets if name.startswith(("labelling/", "workbench/")) and name.endswith(".js")]

    def page() -> Response:
        return HTMLResponse(render_page("workbench/page.html", run=run, modules_to_load=modules))

    def asset(wanted: Asset) -> Response:
        if wanted.name not in assets:
            return Response(status_code=404)
        return Response(assets[wanted.name], media_type=ASSET_TYPES[PurePosixPath(wanted.name).suffix])

    routes.get("/", page)
    routes.get("/assets/{name:path}", asset)
    return Guard(Router([Mount(f"/{token}", routes=routes.all)]), token)


def _bundled_assets() -> dict[str, bytes]:
    assets = {}
    for folder in ASSET_FOLDERS:
        for file in resources.files("eojev").joinpath("templates", folder).iterdir():
            if file.name.endswith(tuple(ASSET_TYPES)):
                assets[str(PurePosixPath(folder, file.name))] = file.read_bytes()
    return assets
