"""A run's results. Only a search for an outside image, or for words, needs the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eojev.core.files import PathLike
from eojev.export import frames
from eojev.export.formats import export, of_one_question
from eojev.overlays.view import RunView
from eojev.results.contents import Pictures, feature_frame, pictures_of, row_of
from eojev.results.keeping import saved_in
from eojev.sources.inputs import SourceLike
from eojev.store.folder import RunFolder
from eojev.store.reopening import Reopened

if TYPE_CHECKING:
    import geopandas
    import pandas
    import xarray
    from matplotlib.figure import Figure

    from eojev.asking.loaders import ModelLike
    from eojev.export.web_map import WebMap
    from eojev.results.hits import Hits
    from eojev.results.searching import Example


@dataclass(frozen=True, eq=False, repr=False)
class Results(RunView):
    """A run as it was when this was made. `table` is an Arrow table with one row for each chip and question."""

    def __repr__(self) -> str:
        return f"<Results {self.describe()}; questions {', '.join(self.questions)}>"

    def __getstate__(self) -> dict[str, Any]:
        """Without the open imagery, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_opened_source"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The copy of an unsaved run has a temporary folder of its own."""
        vars(self).update(state)
        if self.scratch:
            folder = RunFolder(self.scratch.path)
            vars(self).update(path=folder.path, parts=folder.parts(self.manifest))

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

    def to_xarray(self, question: str | None = None) -> "xarray.Dataset":
        """Each question's answer, as its option's number or its value, and its probabilities.

        Tiles are on their grid, and other chips along `id`. Several dates have the axis `time`. NaN is no answer.

        Args:
            question: The id of the one to give. The default is all.
        """
        from eojev.export.datacube import to_xarray  # xarray is optional.

        return to_xarray(self if question is None else of_one_question(self, question))

    def features(self, name: str | None = None) -> "pandas.DataFrame":
        """A matrix of float32 with a row for each chip that has the feature, indexed by id.

        Args:
            name: Such as `"fast"`, `"last"` or `"bands"`. The default is the one that best tells pictures apart.
        """
        return feature_frame(self, name)

    def chip(self, id: str, source: SourceLike | None = None) -> Pictures:
        """A chip's pictures as the model saw them: a list of PIL images.

        Args:
            id: The chip's.
            source: Where the imagery is, if it has moved, or was in the memory of another process.
        """
        return pictures_of(row_of(self, id), self._opened_source if source is None else self.reopened(source))

    @cached_property
    def _opened_source(self) -> Reopened:
        return self.reopened()

    def explore(self, question: str | None = None, *, tiles: str | None = None, credit: str = "") -> "WebMap":
        """A zoomable map of the answers over the imagery. It shows itself in a notebook, and needs no network.

        Args:
            question: The id of the one to show. The default is all.
            tiles: A base map from a server: `"openstreetmap"`, or a URL with {z}, {x} and {y}.
            credit: What that URL's provider asks to be shown.
        """
        from eojev.export.web_map import WebMap  # matplotlib is slow to import.

        return WebMap.of(self if question is None else of_one_question(self, question), tiles, credit)

    def save(self, folder: PathLike) -> "Results":
        """Keep these results as a run, with its tables and maps, and return the results of that run.

        Args:
            folder: A new or empty one.
        """
        return saved_in(self, Path(folder).expanduser())

    def plot(self, question: str | None = None) -> "Figure":
        """A matplotlib figure of the imagery, the answers and a legend, with several dates side by side.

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
