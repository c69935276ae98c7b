"""The HDF5 files of the AGBD biomass data set, one patch at a time, with labels for the forest task."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from scipy import ndimage

from d3_runtime import ImageError, content_digest
from eojev.chip import Chip
from eojev.errors import InputError
from eojev.imagery.product import Band, Product
from eojev.imagery.recipes import decide_renderings
from eojev.imagery.scene import Scene
from eojev.imagery.sensors import SENSORS, band_name
from eojev.imagery.storage import ArrayRaster
from eojev.options import OptionMatcher
from eojev.sources.base import Source
from eojev.sources.spec import SourceSpec
from eojev.sources.views import views_of
from eojev.task import Task

OPTICAL, RADAR, COVER, BIOMASS = "S2_bands", "ALOS_bands", "LC", "GEDI/agbd"
HAS_OFFSET = "Sentinel_metadata/S2_boa_offset"
BANDS = {"s2": SENSORS["sentinel2-l2a"].stacks[12], "sar": ("HH", "HV")}
PIXEL_METRES = 10.0
NO_COVER, UNKNOWN_COVER, HUMAN_COVERS = 255, 0, (40, 50)  # cropland and built up
DERIVED = {
    "patches": "the number of connected regions of one cover in the stored land cover",
    "human_activity": "whether the stored land cover has cropland or built-up pixels",
}


@dataclass(frozen=True)
class _Tile:
    name: str
    group: Any
    band_order: tuple[int, ...]  # where each of our Sentinel-2 bands is stored


class AgbdSource(Source):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        if spec.tile or spec.features or spec.names or spec.max_cloud is not None:
            raise InputError("AGBD patches are used whole: --tile, --features, --max-cloud and names do not apply")
        shows_radar = any(view.source == "sar" for view in task.views.values())
        self.views = views_of(spec, task, ["s2", "sar"] if shows_radar else ["s2"])
        keys = [OPTICAL, COVER, BIOMASS, *[RADAR] * shows_radar]
        several = len(spec.locations) > 1
        self._tiles = [tile for location in spec.locations for tile in _tiles(Path(location), keys, several)]
        sizes = [len(tile.group[OPTICAL]) for tile in self._tiles]
        self._starts = np.cumsum([0, *sizes])
        if not len(self):
            raise InputError(f"{spec.locations[0]} holds no patches")
        # An open dataset keeps its chunk cache, so only the few in use stay open.
        self._dataset = functools.lru_cache(maxsize=10)(lambda tile, key: self._tiles[tile].group.get(key))
        self._matchers = {name: OptionMatcher(question) for name, question in task.questions.items()}
        # Patches arrive as reflectance and decibels, so a plain one decides how all are shown.
        plain = {"s2": np.full((12, 2, 2), 0.1), "sar": np.full((2, 2, 2), -10.0)}
        products = [_product(view.source, plain[view.source]) for view in self.views]
        self._recipes = decide_renderings([([p], view.options) for p, view in zip(products, self.views, strict=True)])
        self._describe([("AGBD", list(map(Scene, products, self._recipes)))])
        self.chip_metres = PIXEL_METRES * self._tiles[0].group[OPTICAL].shape[1]
        self.derived_labels = {name: how for name, how in DERIVED.items() if name in task.questions}
        if len(self._tiles) > 1:
            names = pa.array([tile.name for tile in self._tiles])
            self.attributes = pa.table({"group_id": names.take(np.repeat(np.arange(len(sizes)), sizes))})

    def __len__(self) -> int:
        return int(self._starts[-1])

    def fingerprints(self) -> dict[str, str]:
        files = " ".join(content_digest(Path(location)) for location in self.spec.locations)
        return {"AGBD files": hashlib.sha256(files.encode()).hexdigest()[:16]}

    def outline(self, index: int) -> Chip:
        tile, patch = self._locate(index)
        return self._blank(index, f"{self._tiles[tile].name}/{patch}".lstrip("/"))

    def _fill(self, chip: Chip) -> Chip:
        tile, patch = self._locate(chip.index)

        def stored(key: str) -> np.ndarray:
            try:
                return np.asarray(0 if (dataset := self._dataset(tile, key)) is None else dataset[patch])
            except OSError as error:
                raise ImageError(f"cannot read {key} of the patch {chip.id}: {error}") from None

        def measured(key: str) -> np.ndarray:
            values = stored(key).transpose(2, 0, 1).astype(np.float32)
            return np.where(values == 0, np.nan, values)

        optical = measured(OPTICAL)[list(self._tiles[tile].band_order)]
        products = {"s2": _product("s2", np.maximum((optical - 1000.0 * stored(HAS_OFFSET).item()) / 10_000, 0))}
        if any(view.source == "sar" for view in self.views):
            products["sar"] = _product("sar", 20 * np.log10(measured(RADAR)) - 83)
        scenes = [Scene(products[view.source], recipe) for view, recipe in zip(self.views, self._recipes, strict=True)]
        known = labels_of(stored(COVER)[..., 0], stored(BIOMASS).item())
        matched = {name: self._matchers[name].key_for(known[name]) for name in known if name in self._matchers}
        chip = replace(chip, labels={name: key for name, key in matched.items() if key is not None})
        return self._pictured(chip, scenes, scenes[0].grid, pixel_metres=(PIXEL_METRES, PIXEL_METRES))

    def _locate(self, index: int) -> tuple[int, int]:
        tile = int(np.searchsorted(self._starts, index, side="right")) - 1
        return tile, int(index - self._starts[tile])


def labels_of(cover: np.ndarray, biomass: float) -> dict[str, Any]:
    """A patch is a region of one known cover whose pixels touch along an edge."""
    labels: dict[str, Any] = {"biomass": np.float32(biomass)}
    codes, pixels = np.unique(cover[cover != NO_COVER], return_counts=True)
    if len(codes):
        labels["land_cover"] = int(codes[pixels.argmax()])
    if len(known := codes[codes != UNKNOWN_COVER]):
        labels["patches"] = sum(ndimage.label(cover == code)[1] for code in known)
        labels["human_activity"] = bool(np.isin(known, HUMAN_COVERS).any())
    return labels


def _product(source: str, values: np.ndarray) -> Product:
    raster = ArrayRaster("AGBD", values.astype(np.float32), nodata=np.nan)
    bands = tuple(Band(name, lambda: raster, index) for index, name in enumerate(BANDS[source], 1))
    return Product("AGBD", bands, SENSORS["sentinel2-l2a" if source == "s2" else "palsar2"])


def _tiles(path: Path, keys: list[str], with_file_name: bool) -> Iterator[_Tile]:
    """A file has a group for each Sentinel-2 tile or, in AGBD-Lite, the keys at its root."""
    try:
        file = h5py.File(path, "r", rdcc_nbytes=32 * 2**20)
    except OSError as error:
        raise InputError(f"cannot read {path} as an HDF5 file: {error}") from None
    at_root = any(key in file for key in keys) or not all(isinstance(each, h5py.Group) for each in file.values())
    for name, group in ({"": file} if at_root else file).items():
        place = f"{path}, group {name}," if name else str(path)
        if missing := [key for key in keys if key not in group]:
            raise InputError(f"{place} has no {missing[0]}, so it is not in AGBD's layout")
        patches, *size = group[OPTICAL].shape[:3]
        order = group[OPTICAL].attrs.get("order", BANDS["s2"])
        stored = [band_name(each.decode() if isinstance(each, bytes) else str(each)) for each in order]
        if absent := [band for band in BANDS["s2"] if band not in stored]:
            raise InputError(f"{place} lacks the band {absent[0]}: {OPTICAL} has {', '.join(stored)}")
        shapes = {OPTICAL: (*size, len(stored)), RADAR: (*size, 2), COVER: (*size, 2), BIOMASS: (), HAS_OFFSET: ()}
        for key in (*keys, *[HAS_OFFSET] * (HAS_OFFSET in group)):
            if group[key].shape != (expected := (patches, *shapes[key])):
                raise InputError(f"{place} has {key} of shape {group[key].shape}, where {expected} is expected")
        tile_name = f"{path.stem}/{name}".rstrip("/") if with_file_name else name
        yield _Tile(tile_name, group, tuple(map(stored.index, BANDS["s2"])))
