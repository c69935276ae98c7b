"""The chips that share ground with those that taught a head. Their answers would flatter it."""

import zlib

import numpy as np
import pyarrow as pa
import shapely

from eojev.overlays.arrays import have_digests
from eojev.store.manifest import Manifest

# A window is a row of six numbers: hashes of its imagery and of its CRS, and its bounds in that CRS.
IMAGERY, CRS, BOUNDS = 0, 1, slice(2, None)
NO_WINDOWS = np.zeros((0, 6))
SLIGHT_OVERLAP = 0.01  # of a tile. Reprojected neighbours touch by this much.


def windows_of(rows: pa.Table, run: Manifest) -> np.ndarray:
    """The window of each row, or no windows if they are not cut from scenes.

    A footprint's window is a point, since its neighbours touch it.
    """
    if not (run.scenes and (run.tile or run.crs)):
        return NO_WINDOWS
    scenes = rows["scene"].fill_null(0).to_numpy()
    imagery = np.array([_hash(first) for first, *_ in run.view_identities])[scenes]
    if not run.tile:
        points = shapely.point_on_surface(shapely.from_wkb(rows["geometry"].to_numpy()))
        return np.column_stack([imagery, np.full(len(rows), _hash(run.crs)), shapely.bounds(points)])
    grids = [scene.grid.to_geobox() for scene in run.scenes]
    origins = np.array([(grid.transform.c, grid.transform.f) for grid in grids])[scenes]
    pixel_sizes = np.array([(grid.transform.a, grid.transform.e) for grid in grids])[scenes]
    corners = np.column_stack([rows["col"].to_numpy(), rows["row"].to_numpy()])
    sizes = np.array([scene.tile for scene in run.scenes])[scenes]
    # A little within the edges, so that a neighbour which only touches does not count.
    ends = origins + pixel_sizes * np.stack([corners + 0.25, corners + sizes - 0.25])
    crs = np.array([_hash(grid.crs) for grid in grids])[scenes]
    return np.column_stack([imagery, crs, ends.min(0), ends.max(0)])


def overlap_matrix(windows: np.ndarray) -> np.ndarray:
    """Which windows overlap which, as [windows, windows]. It compares every pair, so it is only for a few."""
    frames = windows[:, [IMAGERY, CRS]]
    starts, ends = np.split(windows[:, BOUNDS], 2, axis=1)
    starts_before_the_end = (starts[:, None] < ends).all(2)
    return (frames[:, None] == frames).all(2) & starts_before_the_end & starts_before_the_end.T


def overlaps_training(rows: pa.Table, run: Manifest, digests: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Whether each row overlaps a training chip, which is known by its window, and in this run also by its digest."""
    found = np.zeros(len(rows), bool)
    own = windows_of(rows, run)
    if not len(own):
        return found
    is_training = have_digests(rows, digests)
    taught = np.concatenate([windows, own[is_training]])
    is_from_another_file = ~np.isin(taught[:, IMAGERY], own[:, IMAGERY])
    for imagery in np.intersect1d(taught[:, IMAGERY], own[:, IMAGERY]):
        is_here, is_taught_here = own[:, IMAGERY] == imagery, taught[:, IMAGERY] == imagery
        if imagery not in windows[:, IMAGERY]:  # It holds a training chip, so it is the head's imagery saved again.
            is_taught_here |= is_from_another_file
        found[is_here] = _overlap(own[is_here], taught[is_taught_here])
    if run.tile and run.crs and len(run.scenes) > 1 and not run.dates and is_training.any():
        found |= _overlap_in_a_mosaic(rows, run, is_training)
    return found


def _overlap(chips: np.ndarray, taught: np.ndarray) -> np.ndarray:
    touched, hits = shapely.STRtree(shapely.box(*taught[:, BOUNDS].T)).query(shapely.box(*chips[:, BOUNDS].T))
    return np.isin(np.arange(len(chips)), touched[chips[touched, CRS] == taught[hits, CRS]])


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


def _hash(value: object) -> int:
    return zlib.crc32(str(value).encode())
