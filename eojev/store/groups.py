"""Chips that resemble each other because of where they are. A fair split keeps each group on one side."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import shapely

from eojev.store.manifest import Manifest

BLOCK_TILES = (5, 2)  # along each side, coarser first
BLOCKS_ACROSS = 8  # of the area that footprints cover


def groups_of(rows: pa.Table, manifest: Manifest, fewest: int) -> np.ndarray:
    """A number for each row: by `group_id`, scene or spatial block, whichever first gives `fewest` groups."""
    for keys in _groupings(rows, manifest):
        distinct, groups = np.unique(keys, axis=0, return_inverse=True)
        if len(distinct) >= fewest:
            return groups.ravel()
    # The dates of one place, or else copies of one picture, at least, stay together.
    places = places_of(rows, manifest)
    if places.max(initial=0) + 1 < len(np.unique(rows["chip"].to_numpy())):
        return places
    _, groups = np.unique(rows["digest"].to_numpy(), return_inverse=True)
    return groups


def places_of(rows: pa.Table, manifest: Manifest) -> np.ndarray:
    """A number for each row, from 0 up. Those of one tile or footprint at several dates have the same."""
    if not manifest.scenes:
        keys = rows["chip"].to_numpy()
    elif manifest.source.footprints:
        ids = rows["id"].to_pylist()
        keys = np.array([id.partition("/")[2] for id in ids] if len(manifest.dates) > 1 else ids)
    else:
        corners = (rows[name].fill_null(0).to_numpy() for name in ("row", "col"))
        keys = np.column_stack([sites_of(rows, manifest), *corners])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def sites_of(rows: pa.Table, manifest: Manifest) -> np.ndarray:
    """For each row, the first scene that is the same ground as its own."""
    return np.array(manifest.sites)[rows["scene"].fill_null(0).to_numpy()]


def _groupings(rows: pa.Table, manifest: Manifest) -> Iterator[np.ndarray]:
    """Each has a key for every row."""
    if "group_id" in rows.column_names:
        pairs = zip(rows["group_id"].to_pylist(), rows["id"].to_pylist(), strict=True)
        yield np.array([f"chip {id}" if group is None else f"group {group}" for group, id in pairs])
    if not manifest.scenes:
        return
    scene = sites_of(rows, manifest)
    yield scene
    if manifest.tile:
        corners = np.column_stack([rows["col"].to_numpy(), rows["row"].to_numpy()])
        for tiles in BLOCK_TILES:
            yield np.column_stack([scene, corners // (tiles * np.array(manifest.tile))])
    elif manifest.crs:
        bounds = shapely.bounds(shapely.from_wkb(rows["geometry"].to_numpy()))
        centres = (bounds[:, :2] + bounds[:, 2:]) / 2
        extent = np.ptp(centres, axis=0).max() * 1.001  # A little more, so that the last one starts no block.
        side = extent / BLOCKS_ACROSS if extent else 1
        yield np.column_stack([scene, (centres - centres.min(0)) // side])
