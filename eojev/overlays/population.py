"""The chips that an audit was drawn from. The guarantee is for those alone."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from eojev.core.digests import short_digest
from eojev.store.manifest import Manifest


class Population(BaseModel):
    """The audited run, as a person would know it."""

    model_config = ConfigDict(frozen=True)

    imagery: str = "the audited run"
    fingerprints: dict[str, str]
    chips: int
    min_valid: float
    max_cloud: float | None

    @classmethod
    def of(cls, run: Manifest) -> "Population":
        return cls(
            imagery=run.describe_imagery(),
            fingerprints=run.fingerprints,
            chips=run.chips,
            min_valid=run.source.min_valid,
            max_cloud=run.source.max_cloud,
        )


class AuditedChips(BaseModel):
    """One question's chips, known by their pixels. Another run of the same imagery has the same ones."""

    model_config = ConfigDict(frozen=True)

    digest: str
    accepted: int
    # Chips of the run that the audit cannot speak for, by number.
    failed: list[int]
    near_training: list[int]

    def are(self, rows: pa.Table, run: Manifest | None) -> bool:
        """Whether one question's `rows` are these very chips. `run` is None for rows that are no whole run's."""
        return run is not None and digest_of_chips(rows, run, self.failed) == self.digest


def digest_of_chips(rows: pa.Table, run: Manifest, failed: list[int]) -> str:
    """Of one question's rows. It stays the same when the chips that had `failed` are mended."""
    chips = rows["chip"].to_numpy()
    is_counted = (rows["status"].to_numpy() != "nodata") & ~np.isin(chips, failed)
    pixels = rows["digest"].fill_null(0).to_numpy()
    own_words = run.fingerprints.get("rows", "")  # A JSON Lines row can bring its state and its questions.
    return short_digest(np.stack([chips, pixels])[:, is_counted].astype("<i8").tobytes() + own_words.encode())
