"""Reads finished chips again, to find those that would now be cut, measured or shown in another way."""

import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import RunError
from eojev.core.progress import progress
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest
from eojev.store.source_record import source_changed
from eojev.store.table import first_rows

log = logging.getLogger(__name__)

AREA_TOLERANCE = 0.005


def outdated_chips(source: Source, folder: RunFolder, earlier: Manifest) -> np.ndarray:
    """Such as those padded with black. Reading each chip again finds them all, and costs little beside the model."""
    if not (source.stacks or source.crs):
        return np.array([], int)
    finished = _finished(folder, earlier)
    is_mended = np.isin(finished["chip"].to_numpy(), folder.part_files.chips_with_checksums())
    outdated = [chip.index for chip, row in _read_again(source, finished.filter(~is_mended)) if _differs(chip, row)]
    if outdated:
        log.warning("%d chips, such as those padded with black, are computed again.", len(outdated))
    return np.array(outdated, int)


def refuse_other_pixels(source: Source, folder: RunFolder, earlier: Manifest) -> None:
    """For an xarray object. It has no file to hash, and may be too large to compute whole."""
    for chip, row in _read_again(source, _finished(folder, earlier)):
        if not _is_alike(chip, row):
            raise source_changed(folder, f" since {chip.id} was answered")


def _finished(folder: RunFolder, earlier: Manifest) -> pa.Table:
    rows = folder.parts(earlier).rows
    chips = rows.select(["chip", "id", "status", "digest", "area_m2"]).take(first_rows(rows))
    return chips.filter(pc.field("status") != "error")


def _read_again(source: Source, finished: pa.Table) -> Iterator[tuple[Chip, Mapping[str, Any]]]:
    chips = progress(read_ahead(source, finished["chip"].to_numpy()), "Checking chips", total=len(finished), delay=2)
    stored = (row for batch in finished.to_batches(4096) for row in batch.to_pylist())
    for chip, row in zip(chips, stored, strict=True):
        if chip.status == "error":
            raise RunError(f"cannot check the finished chip {chip.id}: {chip.message}")
        yield chip, row


def _is_alike(chip: Chip, row: Mapping[str, Any]) -> bool:
    return (chip.id, chip.status, chip.digest) == (row["id"], row["status"], row["digest"])


def _differs(chip: Chip, row: Mapping[str, Any]) -> bool:
    if chip.status == "ok" and chip.own_pixels is not None:
        return True
    has_its_area = math.isclose(chip.area_m2 or 0, row["area_m2"] or 0, rel_tol=AREA_TOLERANCE)
    return not (has_its_area and _is_alike(chip, row))
