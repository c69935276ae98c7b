"""The images of a Hugging Face data set, each loaded only when it is needed."""

from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np

from d3_runtime import ImageError
from eojev.core.optional import is_instance

if TYPE_CHECKING:
    import datasets

USUAL_COLUMNS = ("image", "img")


class DatasetImage(NamedTuple):
    column: "datasets.Dataset"  # with nothing but the images
    row: int

    def load(self) -> bytes | str | np.ndarray:
        """A file as it is stored, since Pillow would lose a GeoTIFF's place and most of its bands."""
        ((name, value),) = self.column[self.row].items()
        if value is None:
            raise ImageError(f"row {self.row} of the data set has no image")
        if isinstance(value, dict):
            return value["bytes"] or value["path"]
        return value if isinstance(value, str) else np.asarray(value, _dtype_of(self.column.features[name]))


def is_dataset(given: object) -> TypeGuard["datasets.Dataset"]:
    if is_instance(given, "datasets", "IterableDataset", "IterableDatasetDict"):
        raise ImageError("a streamed data set cannot be read by row; load it without streaming=True")
    if is_instance(given, "datasets", "DatasetDict"):
        splits = list(given)  # type: ignore[call-overload]
        raise ImageError(f"pick a split of the data set, as in dataset[{splits[0]!r}]; it has {', '.join(splits)}")
    return is_instance(given, "datasets", "Dataset")


def images_in(dataset: "datasets.Dataset") -> list[DatasetImage]:
    import datasets  # It is optional.

    if not len(dataset):
        raise ImageError("the data set has no rows")
    name = image_column(dataset)
    column = dataset.with_format(None).select_columns(name)
    if isinstance(dataset.features[name], datasets.Image):
        column = column.cast_column(name, datasets.Image(decode=False))
    return [DatasetImage(column, row) for row in range(len(dataset))]


def image_column(dataset: "datasets.Dataset") -> str:
    images = [name for name, kind in dataset.features.items() if is_instance(kind, "datasets", "Image", "Array3D")]
    usual = [name for name in dataset.features if name in USUAL_COLUMNS]
    found = images if len(images) == 1 else usual
    if not found:
        raise ImageError(
            f"the data set has the columns {', '.join(dataset.features)}; rename the one to use to image, "
            "with rename_column"
        )
    return found[0]


def _dtype_of(kind: Any) -> str:
    while hasattr(kind, "feature"):  # lists of lists
        kind = kind.feature
    return kind.dtype
