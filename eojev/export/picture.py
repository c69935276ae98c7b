"""A run as a picture: the imagery, the answers over it, and a legend."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.export.answer_layer import AnswerLayer
from eojev.export.figures import Figure, new_figure, plain
from eojev.export.legend import draw_key, set_title
from eojev.export.map_axes import draw_scale_bar, show_imagery, tallness
from eojev.imagery import grids
from eojev.overlays.head import ANSWERED_BY
from eojev.overlays.view import RunView
from eojev.store.backdrops import LONGEST_SIDE, SCENES_DRAWN

QUESTIONS_DRAWN = 8
PANEL_INCHES = 4.8


class Imagery(NamedTuple):
    rgba: np.ndarray | None
    grid: GeoBox


def write_picture(view: RunView, path: Path) -> list[Path]:
    path.write_bytes(draw(view, list(view.questions)).png())
    return [path]


def notebook_html(view: RunView) -> str:
    heading = escape(f"{view.path}: {view.describe_statuses()}")
    picture = f'<img alt="The answers" style="max-width:100%" src="{draw(view, list(view.questions)).data_url()}">'
    return f'<div class="tex2jax_ignore"><p><b>{heading}</b></p>{picture}</div>'


def draw(view: RunView, questions: Sequence[str]) -> Figure:
    layers = [AnswerLayer(view, name) for name in questions[:QUESTIONS_DRAWN]]
    figure = _draw_scenes(view, layers) if view.manifest.scenes else _draw_without_scenes(view, layers)
    figure.supxlabel(plain(_credit(view, layers), 140), fontsize=8, color="0.35")
    return figure


def _draw_scenes(view: RunView, layers: Sequence[AnswerLayer]) -> Figure:
    """A row for each question and scene."""
    scenes = view.manifest.scenes[:SCENES_DRAWN]
    backdrops = [_imagery_of(view, scene) for scene in range(len(scenes))]
    tallest = max(tallness(backdrop.grid) for backdrop in backdrops)
    figure, panels = _new_panels(len(layers) * len(scenes), 2, float(np.clip(tallest, 0.4, 1.5)))
    rows = iter(panels)
    for layer in layers:
        for scene, (rgba, grid) in enumerate(backdrops):
            left, right = next(rows)
            show_imagery(left, rgba, grid)
            left.set_title(plain(scenes[scene].name, 60, 1), fontsize=10)
            draw_scale_bar(left, grid)
            show_imagery(right, rgba, grid)
            layer.draw_over_scene(right, scene, grid)
            set_title(right, layer, with_promise=True)
            draw_key(right, layer)
    return figure


def _draw_without_scenes(view: RunView, layers: Sequence[AnswerLayer]) -> Figure:
    """Chips that are whole images are points if they have a place, and are otherwise only counted."""
    figure, panels = _new_panels(len(layers), 1, 0.8)
    is_a_map = view.manifest.crs is not None
    for layer, (axes,) in zip(layers, panels, strict=True):
        set_title(axes, layer, with_promise=is_a_map)
        if is_a_map:
            layer.draw_points(axes)
            draw_key(axes, layer)
        else:
            layer.draw_bars(axes)
    return figure


def _new_panels(rows: int, columns: int, panel_tallness: float) -> tuple[Figure, np.ndarray]:
    figure = new_figure(columns * PANEL_INCHES + 2.6, rows * (PANEL_INCHES * panel_tallness + 0.5) + 0.3)
    return figure, figure.subplots(rows, columns, squeeze=False)


def _imagery_of(view: RunView, scene: int) -> Imagery:
    if scene in view.backdrops:
        return Imagery(*view.backdrops[scene].decode())
    return Imagery(None, grids.shrunk_to(view.manifest.scenes[scene].grid.to_geobox(), LONGEST_SIDE))


def _credit(view: RunView, layers: Sequence[AnswerLayer]) -> str:
    head = _describe_head(view)
    answerers = {name for layer in layers for name in view.distinct("answered_by", layer.name)}
    names = sorted(answerers - {ANSWERED_BY}) + ([head] if ANSWERED_BY in answerers else [])
    credit = f"Answers of {' and '.join(names) or 'no model'}"
    scenes = len(view.manifest.scenes)
    return credit if scenes <= SCENES_DRAWN else f"{credit}; the first {SCENES_DRAWN} of {scenes} scenes"


def _describe_head(view: RunView) -> str:
    run, head = view.manifest, view.head
    if head is None and run.escalation:
        return "a head that stands in for it"
    read = head and (head.encoder or (run.model if head.reads_a_model else None))
    return f"a head taught on {read.name if read else 'image statistics'}"
