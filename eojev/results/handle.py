"""A run's results. Only a search for an outside image, or for words, needs the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from eojev.core.files import PathLike
from eojev.export import frames
from eojev.export.formats import export
from eojev.overlays.view import RunView

if TYPE_CHECKING:
    import geopandas
    import pandas
    from matplotlib.figure import Figure

    from eojev.asking.loaders import ModelLike
    from eojev.results.hits import Hits
    from eojev.results.searching import Example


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
        return frames.to_pandas(self, wide)

    def to_geopandas(self, *, wide: bool = False) -> "geopandas.GeoDataFrame":
        """The results with each chip's outline.

        Args:
            wide: One row for each chip, with columns for each question.
        """
        return frames.to_geopandas(self, wide)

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

    def find(
        self,
        like: "Example | Sequence[Example]" = (),
        *,
        unlike: "Example | Sequence[Example]" = (),
        text: str | None = None,
        top: int = 50,
        model: "ModelLike | None" = None,
    ) -> "Hits":
        """The chips that are most like some examples or some words, best first and without the examples.

        Args:
            like: Ids of the run's chips, or images from elsewhere: files, PIL images or arrays.
            unlike: Examples of what is not meant.
            text: Words such as `"solar panels"`, in place of examples, for a run of the model `quick`.
            top: How many chips to find.
            model: For images and words: the run's model or encoder, if it is loaded already or has moved.
        """
        from eojev.results.hits import Hits  # pandas is slow to import.
        from eojev.results.searching import search

        return Hits.of(self, search(self, like, unlike, text, top, model))
