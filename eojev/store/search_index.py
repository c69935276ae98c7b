"""Every chip's features as a short direction. A large run stores these. A small one computes them as it searches."""

import functools
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.numpy

from d3_runtime import chunks_under
from eojev.core.features import FeatureSpec
from eojev.core.files import replacing
from eojev.core.progress import progress
from eojev.stats.projection import DIMENSIONS, Projection, unit
from eojev.store.features import FeatureStore
from eojev.store.table import reading_a_part

FEWEST_CHIPS_STORED = 10_000
MOST_CHIPS_FITTED = 3_000
ROWS_AT_ONCE = 16_384
DESCRIPTION, PROJECTION = b"eojev", b"eojev.projection"

Directions = Iterator[tuple[np.ndarray, np.ndarray]]  # some chips, and a row for each


@dataclass(frozen=True)
class SearchIndex:
    projection: Projection
    directions: Callable[[], Directions]

    @classmethod
    def of(cls, store: FeatureStore, spec: FeatureSpec) -> "SearchIndex":
        some = np.sort(np.random.default_rng(0).permutation(np.sort(store.chips))[:MOST_CHIPS_FITTED])
        block = store.gather({spec: store.sizes[spec]}, some)
        projection = Projection.of(block.matrices[spec][block.has([spec])])
        return cls(projection, functools.partial(_computed, store, spec, projection))

    @classmethod
    def stored(cls, path: Path, spec: FeatureSpec, rows: pa.Table) -> "SearchIndex | None":
        """None unless the file is whole and of these very rows. It can always be made again."""
        try:
            with pa.OSFile(str(path)) as file:
                metadata = pa.ipc.open_file(file).schema.metadata or {}
        except (pa.ArrowException, OSError):
            return None
        if metadata.get(DESCRIPTION) != _description(spec, rows):
            return None
        return cls(Projection(**safetensors.numpy.load(metadata[PROJECTION])), functools.partial(_read, path))

    def similarities(self, like: np.ndarray, unlike: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chips, and for each its cosine with the mean direction of the features `like`.

        A chip that is nearer to one of `unlike` loses the difference. Subtracting those from the mean instead would
        also move the chips that have nothing to do with them.
        """
        wanted = unit(self.projection.directions(like).mean(0))
        queries = np.vstack([wanted, self.projection.directions(unlike)])
        chips, similarities = [], []
        for some, directions in self.directions():
            cosines = directions @ queries.T
            chips.append(some)
            similarities.append(cosines[:, 0] - (cosines.max(1) - cosines[:, 0]))
        return np.concatenate(chips), np.concatenate(similarities)


def renew_search_index(path: Path, store: FeatureStore, rows: pa.Table) -> None:
    """Where reading the features themselves would make a search slow."""
    if len(rows) < FEWEST_CHIPS_STORED:
        return
    spec = store.best_of_images
    if spec is None or store.sizes[spec] <= DIMENSIONS or SearchIndex.stored(path, spec, rows):
        return
    index = SearchIndex.of(store, spec)
    dimensions = index.projection.axes.shape[1]
    metadata = {DESCRIPTION: _description(spec, rows), PROJECTION: safetensors.numpy.save(index.projection._asdict())}
    schema = pa.schema({"chip": pa.int64(), "direction": pa.list_(pa.float16(), dimensions)}, metadata)
    with replacing(path) as partial, pa.OSFile(str(partial), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for blocks in chunks_under(ROWS_AT_ONCE, index.directions(), lambda block: len(block[0])):
            chips, directions = map(np.concatenate, zip(*blocks, strict=True))
            column = pa.FixedSizeListArray.from_arrays(directions.astype(np.float16).ravel(), dimensions)
            writer.write_batch(pa.record_batch([chips, column], schema=schema))


def _description(spec: FeatureSpec, rows: pa.Table) -> bytes:
    digest = hashlib.sha256(repr(spec).encode())
    digest.update(rows["digest"].fill_null(0).to_numpy().tobytes())
    return json.dumps({"format": "eojev-search", "version": 1, "of": digest.hexdigest()}).encode()


def _computed(store: FeatureStore, spec: FeatureSpec, projection: Projection) -> Directions:
    with progress(None, "Comparing chips", total=len(store.chips), unit="chip", delay=3) as bar:
        for block in store.blocks({spec: store.sizes[spec]}):
            has_it = block.has([spec])
            yield block.chips[has_it], projection.directions(block.matrices[spec][has_it])
            bar.update(len(has_it))


def _read(path: Path) -> Directions:
    """Not mapped, so that only one batch is in memory."""
    with reading_a_part(path), pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_file(file)
        for number in range(reader.num_record_batches):
            batch = reader.get_batch(number)
            # Arrow widens half floats several times as fast as NumPy.
            values = batch["direction"].flatten().cast(pa.float32()).to_numpy()
            yield np.array(batch["chip"]), values.reshape(len(batch), -1)
