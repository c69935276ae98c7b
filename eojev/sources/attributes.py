"""What the columns that come with a source say about its chips: their ids and their labels."""

import logging
from collections.abc import Sequence

import pyarrow as pa

from eojev.tasks.options import OptionMatcher, is_export, loosely
from eojev.tasks.task import Task

log = logging.getLogger(__name__)

# The columns of a run through time. The last ties the dates of one footprint together.
DATE, EARLIER_DATE, FOOTPRINT_ID = "date", "earlier_date", "feature"


def distinct_ids(attributes: pa.Table, fallback: pa.ChunkedArray | None = None) -> list[str] | None:
    """The `id` attribute or else `fallback`, if it tells the rows apart."""
    columns = [attributes[name] for name in attributes.column_names if name.casefold() == "id"]
    for column in (*columns, fallback):
        if column is not None and not column.null_count:
            ids = [str(value) for value in column.to_pylist()]
            if len(set(ids)) == len(ids):
                return ids
    return None


def labels_in(attributes: pa.Table, task: Task, whose: str) -> dict[str, dict[int, str]]:
    """An attribute named after a question holds its labels, unless it is an earlier run's answer."""
    columns = {loosely(name): name for name in attributes.column_names}
    labels: dict[str, dict[int, str]] = {}
    for name, question in task.questions.items():
        column = columns.get(loosely(name))
        if column is None:
            continue
        if is_export(attributes.column_names, name, question):
            log.warning("The %s %r holds an earlier run's answers, so it is not taken for labels.", whose, column)
            continue
        values: Sequence[object] = attributes[column].to_pylist()
        matcher = OptionMatcher.for_labels(question, values)
        labels[name], unknown = {}, []
        for index, value in enumerate(values):
            if value in (None, ""):
                continue
            if key := matcher.key_for(value):
                labels[name][index] = key
            else:
                unknown.append(value)
        if unknown:
            log.warning("%d chips get no label from the %s %r, such as %r.", len(unknown), whose, column, unknown[0])
    return labels
