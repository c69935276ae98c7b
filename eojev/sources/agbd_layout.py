"""The layout of the HDF5 files of the AGBD biomass data set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py

from eojev.core.errors import InputError
from eojev.imagery.band_names import band_name
from eojev.imagery.sensors import SENSORS

OPTICAL = "S2_bands"
RADAR = "ALOS_bands"
COVER = "LC"
BIOMASS = "GEDI/agbd"
HAS_OFFSET = "Sentinel_metadata/S2_boa_offset"
OPTICAL_BANDS = SENSORS["sentinel2-l2a"].stacks[12]
RADAR_BANDS = ("HH", "HV")


@dataclass(frozen=True)
class PatchGroup:
    """The patches of one Sentinel-2 tile."""

    name: str
    datasets: h5py.Group
    band_order: list[int]  # where each of OPTICAL_BANDS is stored

    def __len__(self) -> int:
        return len(self.datasets[OPTICAL])


def patch_groups(path: Path, keys: Sequence[str], with_file_name: bool) -> Iterator[PatchGroup]:
    """A file has a group for each tile or, in AGBD-Lite, the keys at its root. Each must have `keys`."""
    try:
        file = h5py.File(path, "r", rdcc_nbytes=32 * 2**20)
    except OSError as error:
        raise InputError(f"cannot read {path} as an HDF5 file: {error}") from None
    is_lite = any(key in file for key in keys) or not all(isinstance(each, h5py.Group) for each in file.values())
    groups = {"": file} if is_lite else file
    for name, group in groups.items():
        stored_bands = _check(group, keys, place=f"{path}, group {name}," if name else str(path))
        full_name = f"{path.stem}/{name}".rstrip("/") if with_file_name else name
        yield PatchGroup(full_name, group, [stored_bands.index(band) for band in OPTICAL_BANDS])


def _check(group: h5py.Group, keys: Sequence[str], place: str) -> list[str]:
    """Returns the optical bands in their stored order."""
    for key in keys:
        if key not in group:
            raise InputError(f"{place} has no {key}, so it is not in AGBD's layout")
    order = group[OPTICAL].attrs.get("order", OPTICAL_BANDS)
    bands = [band_name(each.decode() if isinstance(each, bytes) else str(each)) for each in order]
    for band in OPTICAL_BANDS:
        if band not in bands:
            raise InputError(f"{place} lacks the band {band}: {OPTICAL} has {', '.join(bands)}")
    patches, *size = group[OPTICAL].shape[:3]
    shapes = {OPTICAL: (*size, len(bands)), RADAR: (*size, 2), COVER: (*size, 2), BIOMASS: (), HAS_OFFSET: ()}
    for key in (*keys, HAS_OFFSET):
        expected = (patches, *shapes[key])
        if key in group and group[key].shape != expected:
            raise InputError(f"{place} has {key} of shape {group[key].shape}, where {expected} is expected")
    return bands
