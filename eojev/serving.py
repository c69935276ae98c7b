"""What the product adds to the engine's server: GeoTIFF uploads, and a policy."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import d3_runtime
from d3_runtime import DecisionModel, ImageError, Request, RequestError, Response
from eojev.errors import InputError, needs_extra
from eojev.imagery.product import Product
from eojev.imagery.recipes import decide_renderings
from eojev.imagery.rendering import EIGHT_BIT
from eojev.imagery.scene import Scene
from eojev.imagery.storage import open_raster
from eojev.imagery.whole import picture_of, render_options
from eojev.models import Loader, following
from eojev.trust.policy import Policy

log = logging.getLogger(__name__)

MOST_PIXELS = 32_000_000  # in one request: a small file can unpack to gigabytes


def serve_model(load_model: Loader, policy_file: str | None, **address: Any) -> None:
    with needs_extra("serve", "eojev serve"):
        serve = d3_runtime.import_server()
    policy = Policy.load(policy_file) if policy_file else None
    if policy and policy.binding.model:
        load_model = following(load_model, policy.binding.model.arithmetic, "policy")

    def load_checked() -> DecisionModel:
        model = load_model()
        if policy:
            policy.check(model)
            log.info("%s", policy)
        return model

    serve(load_checked, functools.partial(prepare, policy=policy), **address)


def prepare(
    model: DecisionModel, fields: dict[str, Any], policy: Policy | None = None
) -> tuple[Request, Callable[[Response], Any]]:
    images, assets = fields["images"], fields["assets"]
    scenes = _open_uploads([*images, *assets.values()], fields.get("x_render") or {})
    pictures = list(map(picture_of, scenes))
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
        if policy:
            _mark_accepted(response, request, looks, policy)
        return response

    return request, complete


def _mark_accepted(response: Response, request: Request, looks: Sequence[str], policy: Policy) -> None:
    """Only answers that were asked for just as the certified ones were."""
    if request.questions != request.own_questions or not policy.fits_together(request.questions.values()):
        return
    for name, question in request.questions.items():
        if rule := policy.rule_for(request.state, question, looks):
            response["answers"][name]["x_accepted"] = policy.accepts(rule, response["answers"][name])


def _open_uploads(files: Sequence[bytes], render: Any) -> list[Scene]:
    try:
        options = render_options(**render)
    except (InputError, TypeError) as error:
        raise RequestError(f"x_render takes sensor, bands, scale, offset and range: {error}") from None
    products, room = [], MOST_PIXELS
    for data in files:
        products.append(Product.of_raster(raster := open_raster(data)))
        room -= max(raster.grid.width * raster.grid.height, raster.header.width * raster.header.height)
        if room < 0:
            raise ImageError(f"the images of one request may have {MOST_PIXELS:,} pixels in all")
    return list(map(Scene, products, decide_renderings([([product], options) for product in products])))
