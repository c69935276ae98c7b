"""A run's results. Nothing here needs the model or the imagery."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from eojev.core.files import PathLike
from eojev.export.formats import export
from eojev.export.wide import one_row_per_chip
from eojev.overlays.view import RunView

if TYPE_CHECKING:
    import geopandas
    import pandas
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Results(RunView):
    """A run as it was when this was made. `table` is an Arrow table with one row for each chip and question."""

    def __repr__(self) -> str:
        return f"<Results {self.path}: {self.describe_statuses()}; questions {', '.join(self.questions)}>"

    def _repr_html_(self) -> str:
        from eojev.export.picture import notebook_html  # matplotlib is slow to import.

        return notebook_html(self)

    def to_pandas(self, *, wide: bool = False) -> "pandas.DataFrame":
        """The results without their geometry.

        Args:
            wide: One row for each chip, with columns for each question.
        """
        table = self._shaped(wide)
        return (table.drop_columns("geometry") if self.manifest.crs else table).to_pandas()

    def to_geopandas(self, *, wide: bool = False) -> "geopandas.GeoDataFrame":
        """The results with each chip's outline.

        Args:
            wide: One row for each chip, with columns for each question.
        """
        import geopandas  # It is slow to import.

        frame = self._shaped(wide).to_pandas()
        blobs = frame.pop("geometry") if self.manifest.crs else [None] * len(frame)
        return geopandas.GeoDataFrame(frame, geometry=geopandas.GeoSeries.from_wkb(blobs), crs=self.manifest.crs)

    def plot(self, question: str | None = None) -> "Figure":
        """A matplotlib figure of the imagery, the answers and a legend.

        Args:
            question: The id of the one to draw. The default is all.
        """
        from eojev.export.picture import draw  # matplotlib is slow to import.

        return draw(self, list(self.questions) if question is None else [self.question_named(question)])

    def export(self, path: PathLike, question: str | None = None) -> list[Path]:
        """Write the results in another format, and return the files written.

        Args:
            path: Its ending picks the format: .parquet, .gpkg, .geojson, .csv, .jsonl, .tif or .png.
            question: The id of the one to write. The default is all or, for a raster, the first.
        """
        return export(self, Path(path).expanduser(), question)

    def _shaped(self, wide: bool) -> pa.Table:
        return one_row_per_chip(self) if wide else self.table
