"""The tiles that share ground with those that taught a head. Their answers would flatter it."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from eojev.store.manifest import Manifest

NO_WINDOWS = np.zeros((0, 5), np.int64)
SLIGHT_OVERLAP = 0.01  # of a tile. Reprojected neighbours touch by this much.


def windows_of(rows: pa.Table, run: Manifest) -> np.ndarray:
    """[rows, 5]: each tile's imagery, and its left, top, right and bottom in pixels. Empty if they are no tiles."""
    if not run.tile:
        return NO_WINDOWS
    scenes = rows["scene"].to_numpy()
    corners = np.column_stack([rows["col"].to_numpy(), rows["row"].to_numpy()])
    sizes = np.array([scene.tile for scene in run.scenes])[scenes]
    imagery = np.array([zlib.crc32(first.encode()) for first, *_ in run.view_fingerprints])[scenes]
    return np.column_stack([imagery, corners, corners + sizes]).astype(np.int64)


def overlap_matrix(windows: np.ndarray) -> np.ndarray:
    """[windows, windows], for a few."""
    imagery, starts, ends = windows[:, 0], windows[:, 1:3], windows[:, 3:]
    starts_before_the_end = (starts[:, None] < ends).all(2)
    return (imagery[:, None] == imagery) & starts_before_the_end & starts_before_the_end.T


def overlaps_training(rows: pa.Table, run: Manifest, digests: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """For each row. The training chips are known by their `windows`, and in this run also by their `digests`."""
    if not (run.tile and len(rows)):
        return np.zeros(len(rows), bool)
    is_training = pc.is_in(rows["digest"], pa.array(digests, pa.int64())).to_numpy()
    own = windows_of(rows, run)
    taught = np.unique(np.concatenate([windows, own[is_training]]), axis=0)
    found = np.zeros(len(rows), bool)
    for imagery in np.intersect1d(taught[:, 0], own[:, 0]):
        here = np.flatnonzero(own[:, 0] == imagery)
        found[here] = _overlap(own[here, 1:], taught[taught[:, 0] == imagery, 1:])
    if run.crs and len(run.scenes) > 1 and is_training.any():
        found |= _overlap_in_a_mosaic(rows, run, is_training)
    return found


def _overlap(tiles: np.ndarray, taught: np.ndarray) -> np.ndarray:
    inner = taught + np.array([0.5, 0.5, -0.5, -0.5])  # so that a neighbour which only touches does not count
    touched, _ = shapely.STRtree(shapely.box(*inner.T)).query(shapely.box(*tiles.T))
    return np.isin(np.arange(len(tiles)), touched)


def _overlap_in_a_mosaic(rows: pa.Table, run: Manifest, is_training: np.ndarray) -> np.ndarray:
    overlaps = run.overlaps()
    neighbours = {(scene, other) for scene in range(len(run.scenes)) for other in overlaps.earlier_in_its_mosaic(scene)}
    found = np.zeros(len(rows), bool)
    if not neighbours:
        return found
    outlines, scenes = shapely.from_wkb(rows["geometry"].to_numpy()), rows["scene"].to_numpy()
    training = np.flatnonzero(is_training)
    tiles, hits = shapely.STRtree(outlines[training]).query(outlines)
    for tile, taught in zip(tiles, training[hits], strict=True):
        if (max(scenes[tile], scenes[taught]), min(scenes[tile], scenes[taught])) in neighbours:
            found[tile] |= outlines[tile].intersection(outlines[taught]).area > SLIGHT_OVERLAP * outlines[tile].area
    return found
