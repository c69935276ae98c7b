"""What a search found."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.core.names import distinct_names
from eojev.export import formats, frames
from eojev.overlays.view import RunView
from eojev.results.searching import Ranking
from eojev.sources.inputs import SourceLike

if TYPE_CHECKING:
    import geopandas

    from eojev.export.figures import Figure


class Hits(pandas.DataFrame):
    """A data frame of `id` and `similarity`, best first. A selection of its rows can be exported too."""

    _metadata: ClassVar = ["_run"]
    _run: RunView | None = None  # pandas passes it on to a selection, but not to a join.

    @property
    def _constructor(self) -> type["Hits"]:
        return Hits

    @classmethod
    def of(cls, view: RunView, ranking: Ranking) -> "Hits":
        run = replace(view, table=_in_order(view.table, "chip", pa.array(ranking.chips, pa.int64())))
        hits = cls({"id": run.table["id"].take(run.first_rows()).to_pylist(), "similarity": ranking.similarities})
        hits._run = run
        return hits

    def to_pandas(self, *, wide: bool = False) -> pandas.DataFrame:
        """The hits' results, with their `similarity`.

        Args:
            wide: One row for each chip, with columns for each question.
        """
        return frames.to_pandas(self._view(), wide)

    def to_geopandas(self, *, wide: bool = False) -> "geopandas.GeoDataFrame":
        """The hits' results, with their `similarity` and outline.

        Args:
            wide: One row for each chip, with columns for each question.
        """
        return frames.to_geopandas(self._view(), wide)

    def contact_sheet(self, source: SourceLike | None = None) -> "Figure":
        """A matplotlib figure of the hits' pictures.

        Args:
            source: Where the imagery is, if it has moved or was in memory.
        """
        from eojev.export.contact_sheet import draw_contact_sheet  # matplotlib is slow to import.

        return draw_contact_sheet(self._view(), source)

    def export(self, path: PathLike, question: str | None = None, *, source: SourceLike | None = None) -> list[Path]:
        """Write the hits' results, with their `similarity`, and return the files written.

        Args:
            path: Its ending picks the format, as for any results. A .png is a contact sheet.
            question: The id of the one to write. The default is all or, for a raster, the first.
            source: For a contact sheet, where the imagery is, if it has moved or was in memory.
        """
        target = Path(path).expanduser()
        if target.suffix.lower() != ".png":
            return formats.export(self._view(), target, question)

        def write_sheet(_: RunView, draft: Path) -> list[Path]:
            draft.write_bytes(self.contact_sheet(source).png())
            return [draft]

        return formats.export(self._view(), target, writer=write_sheet)

    def _view(self) -> RunView:
        """The run with only these chips' rows, in this order."""
        if self._run is None or not {"id", "similarity"} <= set(self.columns):
            raise InputError("only rows of one search, with their columns id and similarity, still know their run")
        ids = pa.array(self["id"].tolist(), pa.string())
        rows = _in_order(self._run.table, "id", ids)
        rows = rows.rename_columns(distinct_names(rows.column_names, taken=["similarity"]))
        similarities = pa.array(self["similarity"].to_numpy()).take(pc.index_in(rows["id"], ids))
        return replace(self._run, table=rows.append_column("similarity", similarities))


def _in_order(table: pa.Table, column: str, wanted: pa.Array) -> pa.Table:
    places = pc.index_in(table[column], wanted)
    rows = table.filter(places.is_valid())
    return rows.take(np.argsort(places.drop_null().to_numpy(), kind="stable"))
