"""Chips that resemble each other because of where they are. A fair split keeps each group on one side."""

import numpy as np
import pyarrow as pa
import shapely

from eojev.jobs.manifest import Manifest

BLOCK_TILES = 5  # along each side
BLOCKS_ACROSS = 8  # of the area that features cover


def groups_of(rows: pa.Table, manifest: Manifest, fewest: int) -> np.ndarray:
    """A number for each row: by `group_id`, scene or spatial block, whichever first gives `fewest` groups."""
    keys = []
    if "group_id" in rows.column_names:
        pairs = zip(rows["group_id"].to_pylist(), rows["id"].to_pylist(), strict=True)
        keys.append(np.array([[f"chip {id}" if group is None else f"group {group}"] for group, id in pairs]))
    if manifest.scenes:
        scene = rows["scene"].to_numpy()
        keys.append(scene[:, None])
        if tile := manifest.scenes[0].tile:
            corners = np.column_stack([rows["col"].to_numpy(), rows["row"].to_numpy()])
            keys += [np.column_stack([scene, corners // (side * np.array(tile))]) for side in (BLOCK_TILES, 2)]
        elif manifest.crs:
            centres = shapely.bounds(shapely.from_wkb(rows["geometry"].to_numpy())).reshape(-1, 2, 2).mean(1)
            side = np.ptp(centres, axis=0).max() * 1.001 / BLOCKS_ACROSS or 1
            keys.append(np.column_stack([scene, (centres - centres.min(0)) // side]))
    for key in keys:
        groups = np.unique(key, axis=0, return_inverse=True)[1].ravel()
        if groups.max() + 1 >= fewest:
            return groups
    # Copies of one picture, at least, stay together.
    return np.unique(rows["digest"].to_numpy(), return_inverse=True)[1]
