"""Which dates of a run through time a label is for, where it finds its chips by place."""

import logging
from collections.abc import Collection

import pyarrow as pa

from eojev.core.errors import InputError
from eojev.imagery.product import find_date
from eojev.sources.attributes import DATE
from eojev.tasks.options import loosely

log = logging.getLogger(__name__)


def dates_of_labels(origin: str, attributes: pa.Table, dates: Collection[str]) -> list[str | None] | None:
    """For each row, the one of `dates` that its attribute `date` names. None stands for all of them."""
    distinct = sorted(set(dates))
    if len(distinct) < 2:
        return None
    column = next((name for name in attributes.column_names if loosely(name) == DATE), None)
    if column is None:
        log.warning("The labels of %s hold at all %d dates. A column date ties each to one.", origin, len(distinct))
        return None
    texts = attributes[column].cast(pa.string()).fill_null("").to_pylist()
    date_of = {text: find_date([text.replace("/", "-")]) or text.strip() or None for text in set(texts)}
    for unknown in sorted(set(filter(None, date_of.values())) - set(distinct)):
        raise InputError(
            f"{origin} has the date {unknown!r}, and the run's are {distinct[0]} to {distinct[-1]}. Write one of the "
            f"run's dates for each label, or rename the column {column} if the labels hold at all of them"
        )
    return [date_of[text] for text in texts]
