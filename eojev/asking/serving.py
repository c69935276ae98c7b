"""What the product adds to the engine's server: GeoTIFF uploads, and the verdicts of a policy."""

import functools
import logging
from typing import Any

import d3_runtime
from d3_runtime import DecisionModel, Picture, Prepared, RequestError, Response, Undecoded, stop_if_unwanted
from eojev.asking.loaders import Loader
from eojev.asking.overlaid import ADDED_FIELDS, OverlaidModel
from eojev.asking.sightings import Sighting
from eojev.asking.uploads import weigh_uploads
from eojev.core.errors import InputError, needs_extra
from eojev.imagery.files import open_bytes
from eojev.imagery.options import RenderOptions
from eojev.imagery.product import Product
from eojev.imagery.recipes import scenes_of
from eojev.imagery.rendering import EIGHT_BIT
from eojev.imagery.whole import whole_picture
from eojev.overlays import reasons

log = logging.getLogger(__name__)


def serve_model(load_model: Loader, **address: Any) -> None:
    with needs_extra("serve", "eojev serve"):
        serve = d3_runtime.import_server()

    def load_and_describe() -> DecisionModel:
        model = load_model()
        if isinstance(model, OverlaidModel) and model.policy:
            log.info("%s", model.policy)
        return model

    serve(load_and_describe, prepare, **address)


def prepare(model: DecisionModel, fields: dict[str, Any]) -> Undecoded:
    """Reads only the images' headers. The server decodes them once it has room."""
    try:
        options = RenderOptions.parse(fields.get("x_render") or {})
    except InputError as error:
        raise RequestError(f"x_render takes sensor, bands, scale, offset and range: {error}") from None
    pixels = weigh_uploads([*fields["images"], *fields["assets"].values()])
    return Undecoded(pixels, functools.partial(_decode, model, fields, options))


def _decode(model: DecisionModel, fields: dict[str, Any], options: RenderOptions) -> Prepared:
    images = fields["images"]
    assets = fields["assets"]
    products = []
    for data in [*images, *assets.values()]:
        stop_if_unwanted()
        products.append(Product.of_raster(open_bytes(data)))
    scenes = scenes_of(products, [options] * len(products))
    pictures: list[Picture] = []
    for scene in scenes:
        stop_if_unwanted()
        if isinstance(model, OverlaidModel):
            pictures.append(Sighting.of_scene(scene, model.task.features))
        else:
            pictures.append(Picture.of(whole_picture(scene)))
    request = model.parse(
        {
            "state": fields.get("state"),
            "questions": fields.get("questions"),
            "long_context": fields.get("long_context"),
            "images": pictures[: len(images)],
            "assets": dict(zip(assets, pictures[len(images) :], strict=True)),
        }
    )
    if fields.get("x_permutation_average"):
        request = request.in_both_orders()
    looks = [each.rendering.appearance() for each in scenes]
    recipes = [each.rendering.describe() for each in scenes]

    def complete(response: Response) -> Response:
        if set(looks) - {EIGHT_BIT}:
            response["x_rendering"] = recipes
        for answer in response["answers"].values():
            _as_extensions(answer)
        return response

    return Prepared(request, complete)


def _as_extensions(answer: dict[str, Any]) -> None:
    """What a head or a policy adds is no part of the protocol. An answer that no policy covers gets no verdict."""
    added = {field: answer.pop(field) for field in ADDED_FIELDS if field in answer}
    if added.get("review_reason") == reasons.NOT_COVERED:
        del added["accepted"]
    answer.update({f"x_{field}": value for field, value in added.items()})
