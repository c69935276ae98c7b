"""A run's own copy of footprints or an area that were in memory. With it, the run's chips can be cut again."""

from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import shapely

from eojev.core.errors import RunError
from eojev.core.files import replacing
from eojev.sources.inputs import InMemory, Input
from eojev.sources.vectors import Vectors


def store_vectors(given: Input | None, vectors: Vectors | None, path: Path) -> None:
    """As Arrow, in which every attribute keeps its type, and so the fingerprint its value."""
    if not isinstance(given, InMemory) or vectors is None:
        return
    shapes = pa.array(shapely.to_wkb(vectors.geometries), pa.binary())
    columns = [shapes, pa.array(vectors.ids()), *vectors.attributes.columns]
    table = pa.table(columns, ["shape", "id", *vectors.attributes.column_names], metadata={"crs": vectors.crs})
    with replacing(path) as partial:
        pyarrow.feather.write_feather(table, partial)


def stored_vectors(recorded: Input | None, path: Path) -> Input | None:
    if not isinstance(recorded, InMemory):
        return recorded
    try:
        table = pyarrow.feather.read_table(path)
    except (pa.ArrowException, OSError):
        raise RunError(f"{path} is missing or damaged; the same `eojev.run` writes it again") from None
    crs = table.schema.metadata[b"crs"].decode()
    geometries = shapely.from_wkb(table.column(0).to_numpy())
    attributes = pa.table(table.columns[2:], table.column_names[2:])
    return InMemory(recorded.name, Vectors(recorded.name, crs, geometries, attributes, table.column(1)))
