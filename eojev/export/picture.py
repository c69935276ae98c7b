"""A run as a picture: the imagery, the answers over it, and a legend."""

import math
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.export.answer_layer import AnswerLayer
from eojev.export.figures import Figure, new_figure, plain
from eojev.export.legend import draw_key, title_of
from eojev.export.map_axes import draw_scale_bar, show_imagery, tallness
from eojev.imagery import grids
from eojev.overlays.head import ANSWERED_BY
from eojev.overlays.view import RunView
from eojev.store.backdrops import LONGEST_SIDE, scenes_drawn

QUESTIONS_DRAWN = 8
PANEL_INCHES = 4.8
DATES_ACROSS, DATES_INCHES = 6, 12


class Imagery(NamedTuple):
    rgba: np.ndarray | None
    grid: GeoBox


def write_picture(view: RunView, path: Path) -> list[Path]:
    path.write_bytes(draw(view, list(view.questions)).png())
    return [path]


def notebook_html(view: RunView) -> str:
    heading = escape(view.describe())
    picture = f'<img alt="The answers" style="max-width:100%" src="{draw(view, list(view.questions)).data_url()}">'
    return f'<div class="tex2jax_ignore"><p><b>{heading}</b></p>{picture}</div>'


def draw(view: RunView, questions: Sequence[str]) -> Figure:
    layers = [AnswerLayer(view, name) for name in questions[:QUESTIONS_DRAWN]]
    if len(view.manifest.dates) > 1:
        figure = _draw_dates(view, layers)
    elif view.manifest.scenes:
        figure = _draw_scenes(view, layers)
    else:
        figure = _draw_without_scenes(view, layers)
    credit = credit_for(view, layers)
    drawn, scenes = len(scenes_drawn(view.manifest)), len(view.manifest.scenes)
    if drawn < scenes:
        credit += f"; the first {drawn} of {scenes} {'dates' if view.manifest.dates else 'scenes'}"
    figure.supxlabel(plain(credit, 140), fontsize=8, color="0.35")
    return figure


def _draw_scenes(view: RunView, layers: Sequence[AnswerLayer]) -> Figure:
    """A row for each question and scene."""
    scenes = view.manifest.scenes
    backdrops = [imagery_of(view, scene) for scene in scenes_drawn(view.manifest)]
    figure, panels = _new_panels(len(layers) * len(backdrops), 2, _panel_tallness(backdrops))
    rows = iter(panels)
    for layer in layers:
        for scene, (rgba, grid) in enumerate(backdrops):
            left, right = next(rows)
            show_imagery(left, rgba, grid)
            left.set_title(plain(scenes[scene].title, 60, 1), fontsize=10)
            draw_scale_bar(left, grid)
            show_imagery(right, rgba, grid)
            layer.draw_over_scene(right, scene, grid)
            right.set_title(title_of(layer, with_promise=True), fontsize=10)
            draw_key(right, layer)
    return figure


def _draw_dates(view: RunView, layers: Sequence[AnswerLayer]) -> Figure:
    """The dates side by side: a row of their imagery, and under it one for each question."""
    backdrops = [imagery_of(view, scene) for scene in scenes_drawn(view.manifest)]
    bands = math.ceil(len(backdrops) / DATES_ACROSS)
    across = math.ceil(len(backdrops) / bands)
    inches = min(PANEL_INCHES, DATES_INCHES / across)
    height = bands * (1 + len(layers)) * (inches * _panel_tallness(backdrops) + 0.5)
    figure = new_figure(across * inches + 2.6, height + 0.3)
    panels = figure.subplots(bands * (1 + len(layers)), across, squeeze=False).reshape(bands, 1 + len(layers), across)
    for scene in range(bands * across):
        above, *below = panels[scene // across, :, scene % across]
        if scene >= len(backdrops):
            for axes in (above, *below):
                axes.set_axis_off()
            continue
        rgba, grid = backdrops[scene]
        show_imagery(above, rgba, grid)
        above.set_title(plain(view.manifest.scenes[scene].title, 40, 1), fontsize=11)
        for layer, axes in zip(layers, below, strict=True):
            show_imagery(axes, rgba, grid)
            layer.draw_over_scene(axes, scene, grid)
    draw_scale_bar(panels[0, 0, 0], backdrops[0].grid)
    for layer, row in zip(layers, panels[0, 1:], strict=True):
        row[0].set_title(title_of(layer, with_promise=True), fontsize=10, loc="left")
        draw_key(row[-1], layer, with_counts=False)
    return figure


def _draw_without_scenes(view: RunView, layers: Sequence[AnswerLayer]) -> Figure:
    """Chips that are whole images are points if they have a place, and are otherwise only counted."""
    figure, panels = _new_panels(len(layers), 1, 0.8)
    is_a_map = view.manifest.crs is not None
    for layer, (axes,) in zip(layers, panels, strict=True):
        axes.set_title(title_of(layer, with_promise=is_a_map), fontsize=10)
        if is_a_map:
            layer.draw_points(axes)
            draw_key(axes, layer)
        else:
            layer.draw_bars(axes)
    return figure


def _new_panels(rows: int, columns: int, panel_tallness: float) -> tuple[Figure, np.ndarray]:
    figure = new_figure(columns * PANEL_INCHES + 2.6, rows * (PANEL_INCHES * panel_tallness + 0.5) + 0.3)
    return figure, figure.subplots(rows, columns, squeeze=False)


def _panel_tallness(backdrops: Sequence[Imagery]) -> float:
    return float(np.clip(max(tallness(backdrop.grid) for backdrop in backdrops), 0.4, 1.5))


def imagery_of(view: RunView, scene: int) -> Imagery:
    if scene in view.backdrops:
        return Imagery(*view.backdrops[scene].decode())
    return Imagery(None, grids.shrunk_to(view.manifest.scenes[scene].grid.to_geobox(), LONGEST_SIDE))


def credit_for(view: RunView, layers: Sequence[AnswerLayer]) -> str:
    head = _describe_head(view)
    answerers = {name for layer in layers for name in view.distinct("answered_by", layer.name)}
    names = sorted(answerers - {ANSWERED_BY}) + ([head] if ANSWERED_BY in answerers else [])
    return f"Answers of {' and '.join(names) or 'no model'}"


def _describe_head(view: RunView) -> str:
    run, head = view.manifest, view.head
    if head is None and run.escalation:
        return "a head that stands in for it"
    read = head and (head.encoder or (run.model if head.reads_a_model else None))
    return f"a head taught on {read.name if read else 'image statistics'}"
