"""What a run keeps of its source's files, to notice any change to them before it resumes."""

import numpy as np
import pyarrow as pa

from eojev.core.errors import RunError
from eojev.sources.base import Source
from eojev.store.folder import RunFolder
from eojev.store.table import read_parquet, write_parquet
from eojev.store.vector_copies import store_vectors

REVISIONS = pa.schema({"name": pa.string(), "revision": pa.string()})


def check_and_record(source: Source, folder: RunFolder, unfinished: np.ndarray) -> None:
    """The files of an unfinished chip may change, since that is how one that failed is mended."""
    if len(unfinished) == len(source):
        earlier_revisions, earlier_digests = {}, None
    else:
        earlier_revisions, earlier_digests = _revisions(folder), folder.read_file_digests()
    for name, revision in source.revisions.items():
        if earlier_revisions.get(name, revision) != revision:
            raise source_changed(folder, f": {name}")
    if source.chip_digests is not None:
        digests = source.chip_digests.to_pylist()
        if earlier_digests:
            digests = _checked_digests(earlier_digests.to_pylist(), digests, unfinished, source, folder)
        write_parquet(pa.table({"digest": pa.array(digests, pa.string())}), folder.digests_file)
    if revisions := earlier_revisions | source.revisions:
        write_parquet(pa.table([list(revisions), list(revisions.values())], schema=REVISIONS), folder.revisions_file)
    store_vectors(source.spec.footprints, source.footprints, folder.footprints_file)
    store_vectors(source.spec.aoi, source.aoi, folder.aoi_file)
    if source.attributes:
        write_parquet(source.attributes, folder.attributes_file)


def _checked_digests(
    earlier: list[str], now: list[str], unfinished: np.ndarray, source: Source, folder: RunFolder
) -> list[str]:
    """A digest ends in its files' revisions only where those were known, so the longer of two that agree is kept."""
    kept, changed = list(now), []
    for chip in np.setdiff1d(np.arange(len(now)), unfinished).tolist():
        shorter, longer = sorted([earlier[chip], now[chip]], key=len)
        kept[chip] = longer
        if not longer.startswith(shorter):
            changed.append(chip)
    if changed:
        example = source.outline(changed[0]).id
        raise source_changed(folder, f" since {len(changed)} of its chips were answered, such as {example}")
    return kept


def _revisions(folder: RunFolder) -> dict[str, str]:
    if not folder.revisions_file.exists():
        return {}
    return {row["name"]: row["revision"] for row in read_parquet(folder.revisions_file).to_pylist()}


def source_changed(folder: RunFolder, detail: str) -> RunError:
    return RunError(
        f"{folder.path} holds a different run: the source has changed{detail}. Restore it, or use another folder"
    )
