"""Labelled questions, split into training and validation so that neither shows the other's ground."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from eojev.chip import Chip
from eojev.errors import InputError
from eojev.groups import groups_of
from eojev.imagery.grid import reproject
from eojev.jobs.manifest import Manifest
from eojev.labels import CANT_TELL, LabelsLike, relabelled
from eojev.progress import progress
from eojev.read_ahead import read_ahead
from eojev.results import Chips
from eojev.sources import Source
from eojev.table import blank_rows
from eojev.training.lookalikes import lookalikes, thumbnail

log = logging.getLogger(__name__)

VALIDATION_SPLITS = ["val", "valid", "validation", "dev"]
TEST_SPLITS = ["test", "testing"]
FEWEST_GROUPS = 10


@dataclass(frozen=True)
class Labelled:
    """One row for each labelled question of a source. Pixels are read when they are needed."""

    source: Source
    manifest: Manifest
    rows: pa.Table
    thumbnails: dict[int, list[np.ndarray]]  # by chip

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, source: Source, labels: LabelsLike | None) -> "Labelled":
        manifest, given, indices = Manifest.of(source), None, np.arange(len(source))
        if labels is not None:  # Matched first, so that only the labelled chips of a large scene are read.
            outlines = blank_rows([source.outline(index) for index in range(len(source))], source.questions)
            given = relabelled(Chips(manifest, outlines), labels)
            indices = np.unique(given.filter(pc.field("label").is_valid())["chip"].to_numpy())
        tables, thumbnails = [], {}
        for chip in progress(read_ahead(source, indices), "Reading chips", total=len(indices), delay=2):
            tables.append(blank_rows([chip], source.questions))
            thumbnails[chip.index] = list(map(thumbnail, chip.images))
        rows = pa.concat_tables(tables).combine_chunks()
        if given:
            own = given.filter(pc.field("chip").isin(indices))
            rows = rows.set_column(rows.schema.get_field_index("label"), "label", own["label"])
        for name in {"group_id", "split"} & set(source.attributes.column_names if source.attributes else ()):
            rows = rows.append_column(name, source.attributes[name].take(rows["chip"]).cast(pa.string()))  # type: ignore[index]
        if "split" not in rows.column_names:  # as in the folders train/, val/ and test/
            pattern = f"(?i)(?:^|/)(?P<split>{'|'.join(VALIDATION_SPLITS + TEST_SPLITS)})/"
            rows = rows.append_column("split", pc.struct_field(pc.extract_regex(rows["id"], pattern), "split"))
        rows = rows.filter(pc.field("label") != CANT_TELL)
        if len(failed := rows.filter(pc.field("status") != "ok")):
            log.warning(
                "%d labels are left out, such as that of %s: %s", len(failed), failed["id"][0], failed["message"][0]
            )
        return cls(source, manifest, rows.filter(pc.field("status") == "ok"), thumbnails)

    def where(self, mask: Any) -> "Labelled":
        return replace(self, rows=self.rows.filter(mask))

    def chips(self) -> np.ndarray:
        return np.unique(self.rows["chip"].to_numpy())

    def labels_of(self, chip: int) -> dict[str, str]:
        rows = self.rows.select(["chip", "question", "label"]).filter(pc.field("chip") == chip)
        return dict(zip(rows["question"].to_pylist(), rows["label"].to_pylist(), strict=True))

    def read(self, index: int) -> Chip:
        if (chip := self.source.read(index)).status != "ok":
            raise InputError(f"{chip.id} could be read before, but not now: {chip.message}")
        return replace(chip, labels=self.labels_of(index))


def split(everything: Labelled, validation: Labelled | None, share: float, seed: int) -> tuple[Labelled, Labelled]:
    """The training rows, without those that would leak, and the validation rows."""
    if not len(everything):
        raise InputError("no chip has a label; use class folders, rows with answers, or --labels")
    rows = everything.rows
    marks = pc.utf8_lower(rows["split"])
    held, tested = (np.array(pc.is_in(marks, pa.array(names))) for names in (VALIDATION_SPLITS, TEST_SPLITS))
    if validation is None and not held.any() and share:
        groups = groups_of(rows, everything.manifest, FEWEST_GROUPS)
        order = np.random.default_rng(seed).permutation(np.unique(groups[~tested]))
        held = np.isin(groups, order[: max(1, round(share * len(order)))]) & ~tested
    training = everything.where(~held & ~tested)
    for unseen in (everything.where(held | tested), *([validation] if validation else [])):
        if len(leaks := leaking(training, unseen)):
            log.warning("%d training chips are left out: they repeat, crop or overlap a validation chip.", len(leaks))
            training = training.where(~np.isin(training.rows["chip"].to_numpy(), leaks))
    if not len(training):
        raise InputError("no labelled chip is left to train on, once those for validation and their lookalikes are out")
    return training, everything.where(held) if validation is None else validation


def leaking(training: Labelled, validation: Labelled) -> np.ndarray:
    """Training chips with the pixels, group or ground of a validation chip, or that look like a copy or crop of one."""
    own, others = training.rows, validation.rows
    if not (len(own) and len(others)):
        return np.array([], int)
    leaks = np.isin(own["digest"].to_numpy(), others["digest"].to_numpy())
    if "group_id" in own.column_names and "group_id" in others.column_names:
        leaks |= pc.is_in(own["group_id"], others["group_id"].drop_null().combine_chunks()).to_numpy()
    if footprints := _footprints(training, validation):
        near, other = shapely.STRtree(footprints[1]).query(footprints[0], predicate="intersects")
        shared = shapely.area(shapely.intersection(footprints[0][near], footprints[1][other]))
        leaks[near[shared >= 1e-3 * shapely.area(footprints[0][near])]] = True
    found = np.unique(own["chip"].to_numpy()[leaks])
    images = [(chip, image) for chip in np.setdiff1d(training.chips(), found) for image in training.thumbnails[chip]]
    alike = lookalikes(
        [image for _, image in images], [i for chip in validation.chips() for i in validation.thumbnails[chip]]
    )
    return np.union1d(found, [images[at][0] for at in alike]).astype(int)


def _footprints(training: Labelled, validation: Labelled) -> Sequence[np.ndarray] | None:
    """The ground of each row of both, in one system. Tiles with no CRS have their pixel windows."""
    if (crs := training.manifest.crs) and (other_crs := validation.manifest.crs):
        own, others = (shapely.from_wkb(each.rows["geometry"].to_numpy()) for each in (training, validation))
        return own, shapely.make_valid(reproject(others, other_crs, crs))
    if training.source is not validation.source or not (scenes := training.manifest.scenes) or not scenes[0].tile:
        return None
    (width, height), apart = scenes[0].tile, 2 * max(scene.to_grid().width for scene in scenes) + scenes[0].tile[0]
    corners = [
        (each.rows["col"].to_numpy() + each.rows["scene"].to_numpy().astype(int) * apart, each.rows["row"].to_numpy())
        for each in (training, validation)
    ]
    return [shapely.box(x, y, x + width, y + height) for x, y in corners]
