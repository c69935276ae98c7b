"""What lies behind a run's answers: its chips' features, and their pictures."""

import io
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc
from PIL import Image, ImageOps

from d3_runtime import unknown_name
from eojev.core.errors import InputError
from eojev.overlays.view import RunView
from eojev.store.reopening import Reopened

if TYPE_CHECKING:
    import pandas

SHORTEST_PICTURE, TALLEST_PICTURE = 192, 1200  # in a notebook


class Pictures(list[Image.Image]):
    """A list of PIL images that a notebook shows side by side."""

    def _repr_png_(self) -> bytes | None:
        from eojev.export.figures import side_by_side  # matplotlib is slow to import.

        if not self:
            return None
        file = io.BytesIO()
        zoom = math.ceil(SHORTEST_PICTURE / max(image.height for image in self))
        enlarged = [ImageOps.scale(image, zoom, Image.Resampling.NEAREST) for image in self]
        Image.fromarray(side_by_side(enlarged, TALLEST_PICTURE)).save(file, "png")
        return file.getvalue()


def feature_frame(view: RunView, name: str | None) -> "pandas.DataFrame":
    import pandas  # It is slow to import.

    store = view.parts.features
    by_name = {spec.name: spec for spec in store.sizes}
    if name is not None and name not in by_name:
        raise InputError(f"in this run: {unknown_name('feature', name, by_name)}")
    spec = store.best_of_images if name is None else by_name[name]
    if spec is None:
        raise InputError("the run stored no features of images")
    rows = view.table.select(["chip", "id"]).take(view.first_rows()).filter(pc.field("chip").isin(store.chips))
    block = store.gather({spec: store.sizes[spec]}, rows["chip"].to_numpy())
    has_it = block.has([spec])
    ids = pandas.Index(rows["id"].filter(has_it).to_pandas(), name="id")
    matrix = block.matrices[spec] if has_it.all() else block.matrices[spec][has_it]
    return pandas.DataFrame(matrix.astype(np.float32, copy=False), ids, copy=False).rename_axis(columns=spec.name)


def row_of(view: RunView, id: str) -> dict[str, Any]:
    position = pc.index(view.table["id"], str(id)).as_py()
    if position < 0:
        raise InputError(f"the run has no chip {id!r}; its ids look like {view.table['id'][0].as_py()!r}")
    (row,) = view.table.slice(position, 1).to_pylist()
    if row["status"] != "ok":
        raise InputError(f"the model was not shown {id}: {row['message']}")
    return row


def pictures_of(row: dict[str, Any], imagery: Reopened) -> Pictures:
    chip = imagery.source.read(row["chip"])
    imagery.check_chip(chip, row)
    return Pictures(chip.images)
