"""What a table of labels says of the chips that it was made for, and whether those are this run's."""

from collections.abc import Callable, Sequence

import numpy as np

from eojev.core.errors import InputError
from eojev.store.chip_keys import KEY_COLUMN, ChipKeys
from eojev.tasks.options import loosely

RESULTS_COLUMNS = {"digest", "chip", "question"}


def keys_in(origin: str, header: Sequence[str], column: Callable[[int], Sequence[str]]) -> ChipKeys | None:
    """`column` gives the texts under one name of `header`."""
    names = [loosely(name) for name in header]
    try:
        if loosely(KEY_COLUMN) in names:
            return ChipKeys.parse(column(names.index(loosely(KEY_COLUMN))))
        if set(names) >= RESULTS_COLUMNS:
            return ChipKeys.of_digests(np.array([float(text or 0) for text in column(names.index("digest"))]))
    except ValueError as error:
        raise InputError(f"{origin}: its column {KEY_COLUMN} or digest was changed ({error}); restore it") from None
    return None


def refuse_other_chips(origin: str, ids: Sequence[str], given: ChipKeys, own: ChipKeys) -> None:
    is_other_ground = given.is_other_ground(own)
    if is_other_ground.any():
        first = ids[int(is_other_ground.argmax())]
        raise InputError(f"{origin} was made for another scene or grid: its {first} is other ground than this run's")
    is_other_imagery = given.is_other_imagery(own)
    if is_other_imagery.any():
        first = ids[int(is_other_imagery.argmax())]
        column = KEY_COLUMN if given.imagery.any() else "digest"
        raise InputError(
            f"{origin} was made for other imagery, such as another date or folder: its {first} is another picture "
            f"than this run's. If you know that the labels hold here too, delete its column {column}"
        )
