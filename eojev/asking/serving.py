"""What the product adds to the engine's server: GeoTIFF uploads, and a policy."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

import d3_runtime
from d3_runtime import DecisionModel, Picture, Prepared, Request, RequestError, Response, Undecoded, stop_if_unwanted
from eojev.asking.loaders import Loader, following
from eojev.asking.uploads import weigh_uploads
from eojev.core.errors import InputError, needs_extra
from eojev.imagery.files import open_bytes
from eojev.imagery.options import RenderOptions
from eojev.imagery.product import Product
from eojev.imagery.recipes import scenes_of
from eojev.imagery.rendering import EIGHT_BIT
from eojev.imagery.whole import whole_picture
from eojev.overlays.policy import Policy

log = logging.getLogger(__name__)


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


def prepare(model: DecisionModel, fields: dict[str, Any], policy: Policy | None = None) -> Undecoded:
    """Reads only the images' headers. The server decodes them once it has room."""
    try:
        options = RenderOptions.parse(fields.get("x_render") or {})
    except InputError as error:
        raise RequestError(f"x_render takes sensor, bands, scale, offset and range: {error}") from None
    pixels = weigh_uploads([*fields["images"], *fields["assets"].values()])
    return Undecoded(pixels, functools.partial(_decode, model, fields, options, policy))


def _decode(model: DecisionModel, fields: dict[str, Any], options: RenderOptions, policy: Policy | None) -> Prepared:
    images = fields["images"]
    assets = fields["assets"]
    products = []
    for data in [*images, *assets.values()]:
        stop_if_unwanted()
        products.append(Product.of_raster(open_bytes(data)))
    scenes = scenes_of(products, [options] * len(products))
    pictures = []
    for scene in scenes:
        stop_if_unwanted()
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
        if policy:
            _mark_accepted(response, request, looks, policy)
        return response

    return Prepared(request, complete)


def _mark_accepted(response: Response, request: Request, looks: Sequence[str], policy: Policy) -> None:
    """Only answers that were asked for just as the certified ones were."""
    if request.questions != request.own_questions or not policy.fits_together(request.questions.values()):
        return
    for name, question in request.questions.items():
        answer = response["answers"][name]
        if certified_as := policy.rule_for(request.state, question, looks):
            answer["x_accepted"] = policy.accepts(certified_as, answer)
