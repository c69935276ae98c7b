"""Splits labelled chips into training and validation, so that neither shows the other's ground."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from eojev.core.errors import InputError
from eojev.imagery.projection import mended, reproject
from eojev.store.groups import groups_of, sites_of
from eojev.training.labelled import LabelledChips
from eojev.training.lookalikes import lookalikes

log = logging.getLogger(__name__)

VALIDATION_SPLITS = ["val", "valid", "validation", "dev"]
TEST_SPLITS = ["test", "testing"]
FEWEST_GROUPS = 10
LEAST_OVERLAP = 1e-3  # of a training chip. Neighbours that only share an edge have less.


def split(
    everything: LabelledChips, validation: LabelledChips | None, share: float, seed: int
) -> tuple[LabelledChips, LabelledChips]:
    """The training rows, without those that would leak, and the validation rows."""
    if not len(everything):
        raise InputError("no chip has a label; use class folders, rows with answers, or --labels")
    marks = _split_marks(everything.rows)
    is_held = pc.is_in(marks, pa.array(VALIDATION_SPLITS)).to_numpy()
    is_test = pc.is_in(marks, pa.array(TEST_SPLITS)).to_numpy()
    if validation is None and not is_held.any() and share:
        groups = groups_of(everything.rows, everything.manifest, FEWEST_GROUPS)
        shuffled = np.random.default_rng(seed).permutation(np.unique(groups[~is_test]))
        held_groups = shuffled[: max(1, round(share * len(shuffled)))]
        is_held = np.isin(groups, held_groups) & ~is_test
    training = everything.where(~is_held & ~is_test)
    training = _without_leaks(training, everything.where(is_held | is_test))
    if validation is not None:
        training = _without_leaks(training, validation)
    if not len(training):
        raise InputError("no labelled chip is left to train on, once those for validation and their lookalikes are out")
    return training, everything.where(is_held) if validation is None else validation


def _split_marks(rows: pa.Table) -> pa.ChunkedArray:
    """The attribute `split`, or else a folder in the id, such as val/ or test/."""
    if "split" in rows.column_names:
        return pc.utf8_lower(rows["split"])
    pattern = f"(?:^|/)(?P<split>{'|'.join(VALIDATION_SPLITS + TEST_SPLITS)})/"
    return pc.struct_field(pc.extract_regex(pc.utf8_lower(rows["id"]), pattern), "split")


def _without_leaks(training: LabelledChips, unseen: LabelledChips) -> LabelledChips:
    if not (len(training) and len(unseen)):
        return training
    chips = training.rows["chip"].to_numpy()
    leaks = np.unique(chips[_shares_pixels_or_group(training, unseen) | _shares_ground(training, unseen)])
    leaks = np.union1d(leaks, _copies_and_crops(training, np.setdiff1d(chips, leaks), unseen))
    if len(leaks):
        log.warning("%d training chips are left out: they repeat, crop or overlap a validation chip.", len(leaks))
    return training.where(~np.isin(chips, leaks))


def _shares_pixels_or_group(training: LabelledChips, unseen: LabelledChips) -> np.ndarray:
    own, others = training.rows, unseen.rows
    shares = np.isin(own["digest"].to_numpy(), others["digest"].to_numpy())
    if "group_id" in own.column_names and "group_id" in others.column_names:
        shares |= pc.is_in(own["group_id"], others["group_id"].drop_null().combine_chunks()).to_numpy()
    return shares


def _shares_ground(training: LabelledChips, unseen: LabelledChips) -> np.ndarray:
    shares = np.zeros(len(training), bool)
    crs, other_crs = training.manifest.crs, unseen.manifest.crs
    if crs and other_crs:
        own = shapely.from_wkb(training.rows["geometry"].to_numpy())
        others = mended(reproject(shapely.from_wkb(unseen.rows["geometry"].to_numpy()), other_crs, crs))
        shares |= _overlap(own, others)
    if training.source is unseen.source and training.manifest.tile:
        shares |= _overlap(_shown_windows(training), _shown_windows(unseen))
    return shares


def _overlap(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    near, other = shapely.STRtree(others).query(own, predicate="intersects")
    overlap = shapely.area(shapely.intersection(own[near], others[other]))
    return np.isin(np.arange(len(own)), near[overlap >= LEAST_OVERLAP * shapely.area(own[near])])


def _shown_windows(tiles: LabelledChips) -> np.ndarray:
    """In pixels, with the scenes side by side and well apart. A tile at an edge shows some of its neighbour."""
    manifest = tiles.manifest
    assert manifest.tile
    width, height = manifest.tile
    scene = sites_of(tiles.rows, manifest)
    corners = np.column_stack([tiles.rows["col"].to_numpy(), tiles.rows["row"].to_numpy()])
    sizes = np.array([(each.grid.width, each.grid.height) for each in manifest.scenes])
    if not manifest.pads_with_black:
        corners = np.minimum(corners, np.maximum(sizes[scene] - manifest.tile, 0))
    left = corners[:, 0] + scene * (2 * sizes[:, 0].max() + width)
    top = corners[:, 1]
    return shapely.box(left, top, left + width, top + height)


def _copies_and_crops(training: LabelledChips, chips: np.ndarray, unseen: LabelledChips) -> np.ndarray:
    """Those of `chips` with a picture that looks like a copy or a crop of an unseen one."""
    owners = [chip for chip in chips for _ in training.thumbnails[chip]]
    own = [image for chip in chips for image in training.thumbnails[chip]]
    others = [image for chip in unseen.chips() for image in unseen.thumbnails[chip]]
    return np.array([owners[at] for at in lookalikes(own, others)], int)
