"""Labels that find their chips by place: the attributes of a vector file, and reference rasters."""

import logging
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import rasterio.features
import shapely
from rasterio.crs import CRS

from eojev.errors import InputError
from eojev.imagery.grid import Grid, reproject
from eojev.imagery.raster import Raster
from eojev.imagery.storage import open_raster
from eojev.labels.matching import Sheet, draw_columns, label_matcher, question_columns
from eojev.options import loosely
from eojev.progress import progress
from eojev.sources.vectors import read_vectors

if TYPE_CHECKING:
    from eojev.results import Chips

log = logging.getLogger(__name__)

LEAST_COVER = 0.5  # of a chip, for a polygon's label or a raster's to count


def of_vectors(location: str, question: str | None, run: "Chips") -> Sheet:
    """`QUESTION=FILE` takes that question's labels from the attribute of its name, or else the only one."""
    vectors, manifest = read_vectors(location), run.manifest
    header = vectors.attributes.column_names
    others = [at for at, name in enumerate(header) if loosely(name) not in ("id", "fid", "draw")]
    if question and len(others) == 1:
        columns = {question: others[0]}
    else:
        asked = {question: manifest.questions[question]} if question else manifest.questions
        columns = question_columns(vectors.name, header, asked)
    if not manifest.crs:
        raise InputError(f"{vectors.name} cannot label this run: its chips have no place on a map")
    chips = _one_row_per_chip(run)
    shapes = shapely.from_wkb(chips["geometry"].to_numpy())
    pairs = _pairs(shapes, shapely.make_valid(reproject(vectors.geometries, vectors.crs, manifest.crs)))
    labels, draws, drawn_in = {}, {}, draw_columns(header, columns)
    for name, at in columns.items():
        try:
            given = list(map(label_matcher(manifest.questions[name]), map(_text, vectors.attributes[at].to_pylist())))
        except InputError as error:
            raise InputError(f"{vectors.name}: in {header[at]}: {error}") from None
        voters = _winning_features(pairs, given)
        if unused := sum(map(bool, given)) - len({feature for features in voters.values() for feature in features}):
            reason = "they lie on no chip, cover under half of one, or disagree"
            log.warning("%d labelled features of %s give no chip its %r: %s.", unused, vectors.name, name, reason)
        labels[name] = [given[voters[chip][0]] if chip in voters else None for chip in range(len(chips))]
        if name in drawn_in:
            how = vectors.attributes[drawn_in[name]].to_pylist()
            draws[name] = [_text(how[voters[chip][0]]) if chip in voters else "" for chip in range(len(chips))]
    return Sheet(vectors.name, chips["id"].to_pylist(), labels, draws)


def _winning_features(pairs: list[tuple[int, int, float]], labels: list[str | None]) -> dict[int, list[int]]:
    """For each chip on which just one label speaks for enough, the features that have it."""
    votes: dict[int, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for chip, feature, share in pairs:
        if label := labels[feature]:
            votes[chip][label][feature] = share
    winners = {
        chip: [each for each in vote.values() if sum(each.values()) > LEAST_COVER] for chip, vote in votes.items()
    }
    return {chip: list(found[0]) for chip, found in winners.items() if len(found) == 1}


def of_raster(location: str, question: str | None, run: "Chips") -> Sheet:
    """The mean over each chip for a number, and otherwise the most common value."""
    raster, questions = open_raster(location), run.manifest.questions
    if question is None and len(questions) > 1:
        raise InputError(f"say which question {raster.name} labels, as in {list(questions)[-1]}={raster.name}")
    name = question or next(iter(questions))
    if len(raster.header.colours) > 1:
        raise InputError(f"{raster.name} has {len(raster.header.colours)} bands; a reference raster has one")
    scale, offset = raster.header.scaling[0] if raster.header.scaling else (1.0, 0.0)
    chips = _one_row_per_chip(run)
    labels: list[Any] = []
    for shape in progress(_shapes_on(raster, chips, run), "Reading labels", delay=2, unit="chip"):
        values = _values_under(raster, shape)
        valid = values[~np.isnan(values)]
        if len(valid) <= LEAST_COVER * len(values):
            labels.append(None)
        elif questions[name].number:
            labels.append(np.float32(valid.mean(dtype=float) * scale + offset))
        else:
            labels.append(f"{Counter(valid.tolist()).most_common(1)[0][0]:g}")
    return Sheet(raster.name, chips["id"].to_pylist(), {name: labels}, {})


def _pairs(chips: np.ndarray, features: np.ndarray) -> list[tuple[int, int, float]]:
    """A chip, a feature on it, and the share of the chip that it speaks for. A point or line speaks for all."""
    chip, feature = shapely.STRtree(features).query(chips, predicate="intersects")
    areas = shapely.area(chips[chip])
    overlap = shapely.area(shapely.intersection(chips[chip], features[feature])) / np.where(areas > 0, areas, 1)
    share = np.where((areas > 0) & (shapely.area(features[feature]) > 0), overlap, 1.0)
    # A feature that is the chip itself outranks the neighbours that overlap it.
    is_chip = shapely.hausdorff_distance(chips[chip], features[feature]) <= 1e-3 * np.sqrt(areas)
    kept = is_chip | ~(np.isin(chip, chip[is_chip]) | np.isin(feature, feature[is_chip]))
    return list(zip(chip[kept].tolist(), feature[kept].tolist(), share[kept].tolist(), strict=True))


def _shapes_on(raster: Raster, chips: pa.Table, run: "Chips") -> np.ndarray:
    manifest, grid = run.manifest, raster.grid
    if manifest.crs and grid.crs:
        return grid.project(shapely.from_wkb(chips["geometry"].to_numpy()), CRS.from_wkt(manifest.crs))
    if len(manifest.scenes) != 1 or manifest.scenes[0].to_grid() != grid or not (tile := manifest.scenes[0].tile):
        raise InputError(
            f"{raster.name} cannot be aligned with the run: both need a CRS, or neither and one scene of the same size"
        )
    corners = zip(chips["col"].to_pylist(), chips["row"].to_pylist(), strict=True)
    return shapely.intersection([grid.window(col, row, *tile).footprint() for col, row in corners], grid.footprint())


def _values_under(raster: Raster, shape: Any) -> np.ndarray:
    """NaN where the shape lies outside the raster or on no data."""
    if shape is None or not np.isfinite(shape.bounds).all() or not shape.intersects(raster.grid.footprint()):
        return np.array([np.nan])
    west, south, east, north = shape.bounds
    (left, top), (right, bottom) = (~raster.grid.transform @ corner for corner in ((west, north), (east, south)))
    col, row = int(np.floor(left)), int(np.floor(top))
    grid: Grid = raster.grid.window(col, row, max(1, int(np.ceil(right)) - col), max(1, int(np.ceil(bottom)) - row))
    values = raster.read([1], grid, classes=True)[0]
    inside = rasterio.features.geometry_mask([shape], values.shape, grid.transform, invert=True)
    return values[inside] if inside.any() else values.ravel()  # A shape can be smaller than a pixel.


def _one_row_per_chip(run: "Chips") -> pa.Table:
    return run.table.take(np.unique(run.table["chip"].to_numpy(), return_index=True)[1])


def _text(value: Any) -> str:
    return "" if value is None or value != value else str(value)
