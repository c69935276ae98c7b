"""Results as data frames."""

from typing import TYPE_CHECKING

from eojev.export.wide import one_row_per_chip
from eojev.overlays.view import RunView

if TYPE_CHECKING:
    import geopandas
    import pandas


def to_pandas(view: RunView, wide: bool) -> "pandas.DataFrame":
    table = one_row_per_chip(view) if wide else view.table
    return (table.drop_columns("geometry") if view.manifest.crs else table).to_pandas()


def to_geopandas(view: RunView, wide: bool) -> "geopandas.GeoDataFrame":
    import geopandas  # It is slow to import.

    frame = (one_row_per_chip(view) if wide else view.table).to_pandas()
    blobs = frame.pop("geometry") if view.manifest.crs else [None] * len(frame)
    return geopandas.GeoDataFrame(frame, geometry=geopandas.GeoSeries.from_wkb(blobs), crs=view.manifest.crs)
