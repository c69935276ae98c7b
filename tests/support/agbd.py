"""Made-up patches in the published layout of AGBD's HDF5 files."""

import h5py
import numpy as np

ORDER = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B11", "B12"]
BLOCK = 1000


def write_patches(group: h5py.Group, count: int, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    ranges = {"S2_bands": (12, 1200, 4000, "u2"), "ALOS_bands": (2, 1000, 9000, "u2"), "LC": (2, 111, 113, "u1")}
    for key, (channels, low, high, dtype) in ranges.items():
        dataset = group.create_dataset(key, (count, 25, 25, channels), dtype)
        for start in range(0, count, BLOCK):
            dataset[start : start + BLOCK] = rng.integers(
                low, high, (min(BLOCK, count - start), 25, 25, channels), dtype
            )
    group["S2_bands"].attrs["order"] = ORDER
    group["Sentinel_metadata/S2_boa_offset"] = np.ones(count, "u1")
    group["GEDI/agbd"] = rng.gamma(0.6, 120, count).astype("f4")
