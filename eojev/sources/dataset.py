"""A Hugging Face data set: each image is a chip, and the other columns are its attributes and labels."""

from collections import Counter
from dataclasses import replace
from typing import Any

import pyarrow as pa

from eojev.core.errors import InputError
from eojev.imagery.hf_datasets import image_column
from eojev.sources.attributes import distinct_ids, labels_in, labels_of_classes
from eojev.sources.chip import Chip
from eojev.sources.images import ImageSource
from eojev.sources.inputs import InMemory
from eojev.sources.spec import SourceSpec
from eojev.tasks.task import Task


class DatasetSource(ImageSource):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        given, *others = spec.inputs
        if others or not isinstance(given, InMemory):
            raise InputError("a data set cannot be mixed with other sources; join several with concatenate_datasets")
        super().__init__(spec, task)
        dataset = given.content
        self.attributes = _attributes_of(dataset)
        self._ids = distinct_ids(self.attributes) or self._ids
        self._of_columns = labels_in(self.attributes, task, "data set's")
        self._classes = _classes_of(dataset, self.attributes)
        unlabelled = {name: each for name, each in task.questions.items() if name not in self._of_columns}
        self._of_classes = labels_of_classes(Counter(self._classes), unlabelled, "images", "classes")

    def outline(self, index: int) -> Chip:
        of_columns = {name: keys[index] for name, keys in self._of_columns.items() if index in keys}
        labels = self._of_classes[self._classes[index]] | of_columns
        return replace(self._new_chip(index, self._ids[index]), labels=labels)


def _attributes_of(dataset: Any) -> pa.Table:
    """Its plain columns, with each class by its name."""
    import datasets  # It is optional.

    kinds = {
        name: kind
        for name, kind in dataset.features.items()
        if isinstance(kind, datasets.ClassLabel) or (isinstance(kind, datasets.Value) and "binary" not in kind.dtype)
    }
    kinds.pop(image_column(dataset), None)
    stored = dataset.with_format("arrow", columns=list(kinds))[:] if kinds else {}
    columns = {}
    for name, kind in kinds.items():
        columns[name] = stored[name]
        if isinstance(kind, datasets.ClassLabel):
            numbers = stored[name].fill_null(-1).to_numpy()
            columns[name] = pa.array(kind.names).take(pa.array(numbers, mask=numbers < 0))
    return pa.table(columns)


def _classes_of(dataset: Any, attributes: pa.Table) -> list[str]:
    """For each row, what would be its folder. Empty where it has no class."""
    import datasets  # It is optional.

    columns = [name for name, kind in dataset.features.items() if isinstance(kind, datasets.ClassLabel)]
    column = "label" if "label" in attributes.column_names else next(iter(columns), None)
    if column is None:
        return [""] * len(dataset)
    return attributes[column].cast(pa.string()).fill_null("").to_pylist()
