"""A run's table in each format, beside the quickest library call that we know for it. Both start from Parquet."""

import functools
from collections.abc import Iterator

import eojev
from benchmarks.processes import command
from benchmarks.table.inputs import Inputs
from benchmarks.table.timing import Case, Row, cold_rival, warm, warm_rival


def export(suffix: str, inputs: Inputs):
    path = inputs.new(suffix)
    return lambda: eojev.open_run(inputs.table).export(path)


def stored(inputs: Inputs):
    import pyarrow.parquet as pq

    return pq.read_table(inputs.table / "results.parquet")


def wide(inputs: Inputs):
    """The columns that a vector file gets."""
    import pyarrow.compute as pc

    table = stored(inputs)
    options = [pc.list_element(table["probabilities"], at) for at in range(len(table["probabilities"][0]))]
    table = table.select(["id", "status", "message", "valid_fraction", "area_m2", "answer", "probability", "geometry"])
    for at, column in enumerate(options):
        table = table.append_column(f"p_{at}", column)
    return table.replace_schema_metadata()


def polars_json_lines(inputs: Inputs):
    """Polars"""
    import polars

    path = inputs.new(".jsonl")
    return lambda: polars.from_arrow(stored(inputs).drop_columns("geometry")).write_ndjson(path)


def polars_csv(inputs: Inputs):
    """Polars"""
    import polars

    path = inputs.new(".csv")
    return lambda: polars.from_arrow(wide(inputs).drop_columns("geometry")).write_csv(path)


def _pyogrio(inputs: Inputs, suffix: str, **layer_options: str):
    import pyogrio

    place = {"geometry_name": "geometry", "geometry_type": "Polygon", "crs": "EPSG:32633"}
    path = inputs.new(suffix)
    return lambda: pyogrio.write_arrow(wide(inputs), path, layer_options=layer_options, **place)


def pyogrio_geojson(inputs: Inputs):
    """pyogrio"""
    return _pyogrio(inputs, ".geojson", RFC7946="YES")


def pyogrio_geopackage(inputs: Inputs):
    """pyogrio"""
    return _pyogrio(inputs, ".gpkg")


def arrow_parquet(inputs: Inputs):
    """Arrow"""
    import pyarrow.parquet as pq

    path = inputs.new(".parquet")
    return lambda: pq.write_table(stored(inputs), path, compression="zstd")


def reading_the_table(inputs: Inputs):
    """Arrow's read of the table"""
    return functools.partial(stored, inputs)


def rows(suffix: str, rival: Case, inputs: Inputs) -> Iterator[Row]:
    size, run = inputs.pick("900 rows", "a million rows"), inputs.table
    yield Row(size, "Python", warm(functools.partial(export, suffix), inputs), warm_rival(rival, inputs))
    yield Row(size, "command", command("export", run, "-o", inputs.new(suffix)), cold_rival(rival, inputs))


RIVALS = {
    ".jsonl": polars_json_lines,
    ".csv": polars_csv,
    ".geojson": pyogrio_geojson,
    ".gpkg": pyogrio_geopackage,
    ".parquet": arrow_parquet,
    ".tif": reading_the_table,
    ".png": reading_the_table,
}
FEATURES = {f"export{suffix}": functools.partial(rows, suffix, rival) for suffix, rival in RIVALS.items()}
