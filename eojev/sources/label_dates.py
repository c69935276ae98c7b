"""Which dates of a run through time a label is for, where it finds its chips by place."""

import logging
from collections.abc import Collection

import pyarrow as pa

from eojev.core.errors import InputError
from eojev.imagery.product import find_date
from eojev.sources.attributes import DATE
from eojev.tasks.options import loosely

log = logging.getLogger(__name__)


def periods_of_labels(origin: str, attributes: pa.Table, dates: Collection[str]) -> list[str | None] | None:
    """For each row, the day, month or year that its attribute `date` names. None stands for all of `dates`."""
    distinct = sorted(set(dates))
    if len(distinct) < 2:
        return None
    column = next((name for name in attributes.column_names if loosely(name) == DATE), None)
    if column is None:
        log.warning("%s: each label holds at all %d dates. A column date ties it to one.", origin, len(distinct))
        return None
    texts = attributes[column].cast(pa.string()).fill_null("").to_pylist()
    period_of = {text: find_date([text.replace("/", "-")]) or text.strip() or None for text in dict.fromkeys(texts)}
    for period in period_of.values():
        if not any(falls_in(date, period) for date in distinct):
            raise InputError(
                f"{origin}: {period!r} is none of the run's dates, from {distinct[0]} to {distinct[-1]}. Give each "
                f"label one of those or its year, or rename the column {column} if the labels hold at all of them"
            )
    return [period_of[text] for text in texts]


def falls_in(date: str | None, period: str | None) -> bool:
    return period is None or f"{date}-".startswith(f"{period}-")
