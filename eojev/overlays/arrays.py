"""Columns of a run's rows as arrays, with what a missing value means in each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def are_accepted(rows: pa.Table) -> np.ndarray:
    """A row that no policy has judged is not."""
    return rows["accepted"].fill_null(False).to_numpy()


def valid_shares(rows: pa.Table) -> np.ndarray:
    """How much of each chip has data. A picture with no mask counts as whole."""
    return rows["valid_fraction"].fill_null(1).to_numpy()


def have_digests(rows: pa.Table, digests: np.ndarray) -> np.ndarray:
    """Whether each row's pixels are those of one of `digests`."""
    return pc.is_in(rows["digest"], pa.array(digests, pa.int64())).to_numpy()
