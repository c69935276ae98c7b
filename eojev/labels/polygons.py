"""Labels in the attributes of a vector file. They find their chips by place."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from odc.geo import CRS

from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.labels.matching import LEAST_COVER, Sheet, draw_columns, label_matcher, question_columns
from eojev.labels.origin import keys_in
from eojev.sources.attributes import DATE
from eojev.sources.label_dates import falls_in, periods_of_labels
from eojev.sources.points import coordinate_columns
from eojev.sources.vectors import Vectors
from eojev.store.chip_index import ChipIndex
from eojev.store.chip_keys import ChipKeys
from eojev.tasks.options import are_codes, is_export, loosely
from eojev.tasks.questions import Questions

log = logging.getLogger(__name__)


class Overlap(NamedTuple):
    chip: int
    shape: int
    share: float  # of the chip, that the shape speaks for
    part: shapely.Geometry  # that they have in common


def sheet_of_vectors(vectors: Vectors, question: str | None, index: ChipIndex) -> Sheet:
    header = vectors.attributes.column_names
    columns = _label_columns(vectors, question, index.questions)
    if not index.manifest.crs:
        raise InputError(f"{vectors.name} cannot label this run: its chips have no place on a map")
    chips = index.table.select(["id", "geometry", "scene"]).take(index.first_rows())
    outlines = shapely.from_wkb(chips["geometry"].to_numpy())
    overlaps = _overlaps(outlines, _around_the_chips(vectors, outlines, chips["scene"], CRS(index.manifest.crs)))
    if periods := periods_of_labels(vectors.name, vectors.attributes, index.manifest.dates):
        chip_dates = index.table[DATE].take(index.first_rows()).to_pylist()
        overlaps = [each for each in overlaps if falls_in(chip_dates[each.chip], periods[each.shape])]
    draw_column_of = draw_columns(header, columns)
    labels, draws = {}, {}
    labelling_shapes = np.full(len(chips), -1)
    for name, column in columns.items():
        asked, texts = index.questions[name], _texts(vectors.attributes[column])
        try:
            uses_codes = not is_export(header, name, asked) and are_codes(asked, texts)
            given = list(map(label_matcher(asked, uses_codes), texts))
        except InputError as error:
            raise InputError(f"{vectors.name}: in {header[column]}: {error}") from None
        winners = _winning_shapes(overlaps, given)
        used = {shape for own in winners.values() for shape in own}
        if unused := sum(map(bool, given)) - len(used):
            reason = "they lie on no chip, cover under half of one, or disagree"
            log.warning("%d labelled features of %s give no chip its %r: %s.", unused, vectors.name, name, reason)
        shape_of_chip = [winners[chip][0] if chip in winners else None for chip in range(len(chips))]
        labels[name] = [None if shape is None else given[shape] for shape in shape_of_chip]
        labelling_shapes[list(winners)] = [shapes[0] for shapes in winners.values()]
        if name in draw_column_of:
            drawn = _texts(vectors.attributes[draw_column_of[name]])
            blank_draws = [None if label else draw for label, draw in zip(given, drawn, strict=True)]
            speakers = _winning_shapes(overlaps, blank_draws) | winners
            draws[name] = [drawn[speakers[chip][0]] if chip in speakers else "" for chip in range(len(chips))]
    keys = _keys_of_chips(vectors, labelling_shapes)
    return Sheet(vectors.name, chips["id"].to_pylist(), labels, draws, keys, uses_codes=False)


def _keys_of_chips(vectors: Vectors, shapes: np.ndarray) -> ChipKeys | None:
    """The `chip_key` of the shape that labels each chip. `shapes` has that shape's number, or -1.

    The keys' places are left out, since a shape finds its own ground, also on another grid.
    """
    attributes = vectors.attributes.take(pa.array(shapes, mask=shapes < 0))
    keys = keys_in(vectors.name, attributes.column_names, lambda at: _texts(attributes[at]))
    return keys and replace(keys, place=np.zeros_like(keys.place))


def _around_the_chips(vectors: Vectors, chips: np.ndarray, scenes: pa.ChunkedArray, crs: CRS) -> np.ndarray:
    """The vectors in the run's CRS, with None for those that are nowhere near."""
    # A footprint that is outside the imagery can be anywhere on Earth.
    on_the_imagery = chips[scenes.is_valid().to_numpy()] if scenes.null_count < len(scenes) else chips
    shapes = np.full(len(vectors.geometries), None)
    if not shapely.is_missing(on_the_imagery).all():
        numbers, near = vectors.clipped_to(grids.of_extent(on_the_imagery, crs))
        shapes[numbers] = near
    return shapes


def _label_columns(vectors: Vectors, question: str | None, questions: Questions) -> dict[str, int]:
    """`QUESTION=FILE` takes that question's labels from the only attribute, or else from the one of its name."""
    header = vectors.attributes.column_names
    if question is None:
        return question_columns(vectors.name, header, questions)
    coordinates = coordinate_columns(header) or ()
    others = [at for at, name in enumerate(header) if loosely(name) not in ("id", "fid", "draw", "chipkey", DATE)]
    candidates = [at for at in others if at not in coordinates]
    if len(candidates) == 1:
        return {question: candidates[0]}
    return question_columns(vectors.name, header, {question: questions[question]})


def _overlaps(chips: np.ndarray, shapes: np.ndarray) -> list[Overlap]:
    """A point or a line speaks for the whole chip."""
    chip, shape = shapely.STRtree(shapes).query(chips, predicate="intersects")
    chip_areas = shapely.area(chips[chip])
    have_areas = (chip_areas > 0) & (shapely.area(shapes[shape]) > 0)
    parts = shapely.intersection(chips[chip], shapes[shape])
    share = np.divide(shapely.area(parts), chip_areas, out=np.ones(len(chip)), where=have_areas)
    # A shape that is the chip itself outranks the neighbours that overlap it.
    is_the_chip = shapely.hausdorff_distance(chips[chip], shapes[shape]) <= 1e-3 * np.sqrt(chip_areas)
    is_outranked = np.isin(chip, chip[is_the_chip]) | np.isin(shape, shape[is_the_chip])
    kept = is_the_chip | ~is_outranked
    return list(map(Overlap, chip[kept].tolist(), shape[kept].tolist(), share[kept].tolist(), parts[kept]))


def _winning_shapes(overlaps: Sequence[Overlap], labels: Sequence[str | None]) -> dict[int, list[int]]:
    """For each chip on which just one label speaks for enough, the shapes that have it."""
    votes: dict[int, dict[str, list[Overlap]]] = defaultdict(lambda: defaultdict(list))
    for overlap in overlaps:
        if label := labels[overlap.shape]:
            votes[overlap.chip][label].append(overlap)
    winners = {}
    for chip, by_label in votes.items():
        strong = [voters for voters in by_label.values() if _cover_enough(voters)]
        if len(strong) == 1:
            winners[chip] = [each.shape for each in strong[0]]
    return winners


def _cover_enough(overlaps: Sequence[Overlap]) -> bool:
    """Of the shapes on one chip. Ground that several of them cover counts once."""
    if any(each.share > LEAST_COVER for each in overlaps):
        return True
    summed_shares = sum(each.share for each in overlaps)
    if summed_shares <= LEAST_COVER:
        return False
    parts = [each.part for each in overlaps]
    distinct_ground = shapely.union_all(parts).area / shapely.area(parts).sum()
    return summed_shares * distinct_ground > LEAST_COVER


def _texts(column: pa.ChunkedArray) -> list[str]:
    is_missing = column.is_null(nan_is_null=True).to_pylist()
    return ["" if missing else str(value) for value, missing in zip(column.to_pylist(), is_missing, strict=True)]
