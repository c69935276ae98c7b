"""What the columns and classes that come with a source say about its chips: their ids and their labels."""

import logging
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from eojev.tasks.options import OptionMatcher, is_export, loosely
from eojev.tasks.questions import Questions
from eojev.tasks.task import Task

log = logging.getLogger(__name__)

# The columns of a run through time. The last ties the dates of one footprint together.
DATE, EARLIER_DATE, FOOTPRINT_ID = "date", "earlier_date", "feature"
CLASSES_NAMED = 8  # in a warning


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
    """An attribute named after a question holds its labels, unless it is an earlier run's answer.

    The result has each question's labels by row. `whose` is what a warning calls the owner of the attributes.
    """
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


def labels_of_classes(sizes: Counter[str], questions: Questions, members: str, kind: str) -> dict[str, dict[str, str]]:
    """A question takes its labels from classes, such as folders, if most of their names are among its options.

    `members` and `kind` are what a message calls the images and the classes.
    """
    labels: dict[str, dict[str, str]] = {each: {} for each in sizes}
    classes = [each for each in sizes if each]
    for name, question in questions.items():
        matcher = OptionMatcher.for_labels(question, classes)
        keys = {each: matcher.key_for(each) for each in classes}
        matched = {each: key for each, key in keys.items() if key}
        if 2 * len(matched) >= len(classes):
            for each, key in matched.items():
                labels[each][name] = key
    unmatched = [each for each in classes if not labels[each]]
    if questions and unmatched:
        count = sum(sizes[each] for each in unmatched)
        names = ", ".join(unmatched[:CLASSES_NAMED]) + (", ..." if len(unmatched) > CLASSES_NAMED else "")
        log.warning("%d %s have no label, since their %s are not named after options: %s", count, members, kind, names)
    return labels
