"""The finished chips that an earlier release cut or measured in another way."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from eojev.core.errors import RunError
from eojev.core.progress import progress
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest

log = logging.getLogger(__name__)

AREA_TOLERANCE = 0.005


def outdated_chips(source: Source, folder: RunFolder, earlier: Manifest) -> np.ndarray:
    """Such as those padded with black. Reading each chip again finds them all, and costs little beside the model."""
    if not (source.stacks or source.crs):
        return np.array([], int)
    rows = folder.parts(earlier).rows
    _, first_rows = np.unique(rows["chip"].to_numpy(), return_index=True)
    finished = rows.select(["chip", "id", "status", "digest", "area_m2"]).take(first_rows)
    is_mended = np.isin(finished["chip"].to_numpy(), folder.part_files.chips_with_checksums())
    finished = finished.filter(~is_mended & (finished["status"].to_numpy() != "error"))
    chips = progress(read_ahead(source, finished["chip"].to_numpy()), "Checking chips", total=len(finished), delay=2)
    stored = (row for batch in finished.to_batches(4096) for row in batch.to_pylist())
    outdated = [chip.index for chip, row in zip(chips, stored, strict=True) if _differs(chip, row)]
    if outdated:
        log.warning("%d chips, such as those padded with black, are computed again.", len(outdated))
    return np.array(outdated, int)


def _differs(chip: Chip, row: Mapping[str, Any]) -> bool:
    if chip.status == "error":
        raise RunError(f"cannot check the finished chip {chip.id}: {chip.message}")
    if chip.status == "ok" and chip.own_pixels is not None:
        return True
    has_its_area = math.isclose(chip.area_m2 or 0, row["area_m2"] or 0, rel_tol=AREA_TOLERANCE)
    return not has_its_area or (chip.id, chip.status, chip.digest) != (row["id"], row["status"], row["digest"])
