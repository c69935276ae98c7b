"""What the product adds to the engine's server: GeoTIFF uploads, and a policy."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import d3_runtime
from d3_runtime import DecisionModel, ImageError, Picture, Request, RequestError, Response
from eojev.asking.loaders import Loader, following
from eojev.core.errors import InputError, needs_extra
from eojev.imagery.files import open_bytes
from eojev.imagery.options import RenderOptions
from eojev.imagery.product import Product
from eojev.imagery.recipes import scenes_of
from eojev.imagery.rendering import EIGHT_BIT
from eojev.imagery.scene import Scene
from eojev.imagery.whole import whole_picture
from eojev.overlays.policy import Policy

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
    pictures = [Picture.of(whole_picture(scene)) for scene in scenes]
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
        answer = response["answers"][name]
        if certified_as := policy.rule_for(request.state, question, looks):
            answer["x_accepted"] = policy.accepts(certified_as, answer)


def _open_uploads(files: Sequence[bytes], render: Any) -> list[Scene]:
    try:
        options = RenderOptions.parse(render)
    except InputError as error:
        raise RequestError(f"x_render takes sensor, bands, scale, offset and range: {error}") from None
    products, pixels = [], 0
    for data in files:
        raster = open_bytes(data)
        # A rotated raster is larger once it is north-up.
        pixels += max(grid.width * grid.height for grid in (raster.grid, raster.header.grid))
        if pixels > MOST_PIXELS:
            raise ImageError(f"the images of one request may have {MOST_PIXELS:,} pixels in all")
        products.append(Product.of_raster(raster))
    return scenes_of(products, [options] * len(products))
