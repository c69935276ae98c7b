"""The AGBD biomass data set, one patch at a time, with labels for the forest task."""

import functools
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import ndimage

from d3_runtime import ImageError
from eojev.core.digests import digest_of_files
from eojev.core.errors import InputError
from eojev.core.files import local_file
from eojev.imagery.arrays import ArrayRaster
from eojev.imagery.product import Band, Product
from eojev.imagery.recipes import scenes_of
from eojev.imagery.scene import Scene
from eojev.imagery.sensors import SENSORS
from eojev.sources.agbd_layout import (
    BIOMASS,
    COVER,
    HAS_OFFSET,
    OPTICAL,
    OPTICAL_BANDS,
    RADAR,
    RADAR_BANDS,
    PatchGroup,
    patch_groups,
)
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.spec import SourceSpec
from eojev.sources.viewer import Look, Viewer
from eojev.sources.views import views_of
from eojev.tasks.options import OptionMatcher
from eojev.tasks.task import Task

PIXEL_METRES = 10.0
NO_COVER = 255
UNKNOWN_COVER = 0
HUMAN_COVERS = (40, 50)  # cropland and built up
DERIVED = {
    "patches": "the number of connected regions of one cover in the stored land cover",
    "human_activity": "whether the stored land cover has cropland or built-up pixels",
}


class AgbdSource(Source):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        if spec.cuts_chips or spec.names or spec.pairs or spec.max_cloud is not None:
            raise InputError("AGBD patches are used whole: names, and options such as --tile, do not apply")
        if len(spec.locations) < len(spec.inputs):
            raise InputError("AGBD files cannot be mixed with other sources in one run")
        self._shows_radar = any(view.source == "sar" for view in task.views.values())
        views = views_of(spec, task, ["s2", "sar"] if self._shows_radar else ["s2"])
        keys = [OPTICAL, COVER, BIOMASS, RADAR] if self._shows_radar else [OPTICAL, COVER, BIOMASS]
        self._groups: list[PatchGroup] = []
        for location in spec.locations:
            self._groups += patch_groups(local_file(location), keys, with_file_name=len(spec.locations) > 1)
        sizes = [len(group) for group in self._groups]
        self._starts = np.cumsum([0, *sizes])
        if not len(self):
            raise InputError(f"{spec.locations[0]} holds no patches")
        # An open dataset keeps its chunk cache, so only the few in use stay open.
        self._dataset = functools.lru_cache(maxsize=10)(lambda group, key: self._groups[group].datasets.get(key))
        self._matchers = {name: OptionMatcher(question, uses_codes=True) for name, question in task.questions.items()}

        # Patches arrive as reflectance and decibels, so a plain one decides how all are shown.
        plain = {"s2": _optical(np.full((12, 2, 2), 0.2)), "sar": _radar(np.full((2, 2, 2), -10.0))}
        examples = scenes_of([plain[view.source] for view in views], [view.options for view in views])
        self._renderings = [scene.rendering for scene in examples]
        self.viewer = Viewer(spec, task, views, {"AGBD": examples})
        self.chip_metres = PIXEL_METRES * self._groups[0].datasets[OPTICAL].shape[1]
        self.derived_labels = {name: how for name, how in DERIVED.items() if name in task.questions}
        if len(self._groups) > 1:
            names = pa.array([group.name for group in self._groups])
            self.attributes = pa.table({"group_id": names.take(np.repeat(np.arange(len(sizes)), sizes))})

    def __len__(self) -> int:
        return int(self._starts[-1])

    def outline(self, index: int) -> Chip:
        group, patch = self._locate(index)
        return self._new_chip(index, f"{self._groups[group].name}/{patch}".lstrip("/"))

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        group, _ = self._locate(chip.index)
        optical = self._measured(chip, OPTICAL)[self._groups[group].band_order]
        offset = 1000.0 * self._stored(chip, HAS_OFFSET).item()
        products = {"s2": _optical(np.maximum((optical - offset) / 10_000, 0))}
        if self._shows_radar:
            products["sar"] = _radar(20 * np.log10(self._measured(chip, RADAR)) - 83)
        pairs = zip(self.viewer.views, self._renderings, strict=True)
        scenes = [Scene(products[view.source], rendering) for view, rendering in pairs]

        labels = {}
        for name, value in labels_of(self._stored(chip, COVER)[..., 0], self._stored(chip, BIOMASS).item()).items():
            key = self._matchers[name].key_for(value) if name in self._matchers else None
            if key is not None:
                labels[name] = key
        chip = replace(chip, labels=labels)
        size = (PIXEL_METRES, PIXEL_METRES)
        return self.viewer.show(chip, Look.at(scenes, scenes[0].grid), band_statistics, pixel_metres=size)

    def _fingerprints(self) -> dict[str, str]:
        return {"AGBD files": digest_of_files(self.spec.locations)}

    def _files(self) -> dict[str, list[str]]:
        return {"AGBD files": self.spec.locations}

    def _locate(self, index: int) -> tuple[int, int]:
        group = int(np.searchsorted(self._starts, index, side="right")) - 1
        return group, int(index - self._starts[group])

    def _stored(self, chip: Chip, key: str) -> np.ndarray:
        """0 for a key that the file lacks."""
        group, patch = self._locate(chip.index)
        try:
            dataset = self._dataset(group, key)
            return np.asarray(0 if dataset is None else dataset[patch])
        except OSError as error:
            raise ImageError(f"cannot read {key} of the patch {chip.id}: {error}") from None

    def _measured(self, chip: Chip, key: str) -> np.ndarray:
        values = self._stored(chip, key).transpose(2, 0, 1).astype(np.float32)
        return np.where(values == 0, np.nan, values)


def labels_of(cover: np.ndarray, biomass: float) -> dict[str, object]:
    """The question `patches` counts the regions of one known cover whose pixels touch along an edge."""
    labels: dict[str, object] = {"biomass": np.float32(biomass)}
    codes, pixels = np.unique(cover[cover != NO_COVER], return_counts=True)
    if len(codes):
        labels["land_cover"] = int(codes[pixels.argmax()])
    known = codes[codes != UNKNOWN_COVER]
    if len(known):
        labels["patches"] = sum(ndimage.label(cover == code)[1] for code in known)
        labels["human_activity"] = bool(np.isin(known, HUMAN_COVERS).any())
    return labels


def _optical(reflectance: np.ndarray) -> Product:
    return _product(reflectance, OPTICAL_BANDS, "sentinel2-l2a")


def _radar(decibels: np.ndarray) -> Product:
    return _product(decibels, RADAR_BANDS, "palsar2")


def _product(values: np.ndarray, bands: tuple[str, ...], sensor: str) -> Product:
    raster = ArrayRaster("AGBD", values.astype(np.float32), nodata=np.nan)
    return Product("AGBD", Band.all_of(raster, bands), SENSORS[sensor])
