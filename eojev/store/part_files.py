"""The numbered files of a run's parts: adding one, and finding those that are lost or damaged."""

import logging
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eojev.core.files import replacing
from eojev.store.features import FeaturePart, feature_file, write_feature_file
from eojev.store.migrations import earlier_feature_file, earlier_feature_part

log = logging.getLogger(__name__)

FEATURES_CHECKSUM = b"eojev.features_crc32"  # in the metadata of the rows. An Arrow file has none of its own.


@dataclass(frozen=True)
class PartFiles:
    folder: Path

    def numbers(self) -> list[int]:
        """Of the parts that exist."""
        return self._numbers_of("rows-???????.parquet")

    def rows_file(self, number: int) -> Path:
        return self.folder / f"rows-{number:07}.parquet"

    def features(self, number: int) -> FeaturePart:
        path = self._features_file(number)
        earlier = None if path.exists() else earlier_feature_part(path)
        return earlier or feature_file(path)

    def add(self, rows: pa.Table, features: pa.Table) -> None:
        number = max(self.numbers(), default=0) + 1
        with replacing(self._features_file(number)) as partial:
            write_feature_file(features, partial)
            checksum = _checksum(partial)
        # The rows come last: a part exists once they do.
        with replacing(self.rows_file(number)) as partial:
            rows = rows.replace_schema_metadata({FEATURES_CHECKSUM: checksum})
            pq.write_table(rows, partial, write_page_checksum=True)

    def missing(self) -> list[Path]:
        """The rows that are gone from between other parts, or from beside their features."""
        present = self.numbers()
        last = max([*present, *self._numbers_of("features-???????.*")], default=0)
        return [self.rows_file(number) for number in sorted(set(range(1, last + 1)) - set(present))]

    def chips_with_checksums(self) -> np.ndarray:
        """Those of the parts that have one. No release that padded chips with black wrote any."""
        parts = [pq.read_table(self.rows_file(number), columns=["chip"]) for number in self.numbers()]
        chips = [part["chip"].to_numpy() for part in parts if FEATURES_CHECKSUM in (part.schema.metadata or {})]
        return np.concatenate([np.array([], int), *chips])

    def set_aside_damaged(self) -> None:
        """Their chips are unfinished again."""
        for number in self.numbers():
            if problem := self._problem_of(number):
                log.warning("%s, so its chips are computed again.", problem)
                self.rows_file(number).replace(self.rows_file(number).with_suffix(".damaged"))

    def _problem_of(self, number: int) -> str | None:
        path = self.rows_file(number)
        try:
            rows = pq.ParquetFile(path, page_checksum_verification=True).read()
            checksum = (rows.schema.metadata or {}).get(FEATURES_CHECKSUM)
            path = self._features_file(number)
            if not path.exists() and earlier_feature_file(path).exists():
                path = earlier_feature_file(path)
                pq.read_table(path)
                return None
            found = _checksum(path)  # also for a part that recorded none, since its file must still be there
            if checksum is not None and found != checksum:
                return f"{path} is damaged"
        except FileNotFoundError:
            return f"{path} is missing"
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):  # The disk or its permissions are at fault, and not the file.
                raise
            return f"{path} is damaged"
        return None

    def _features_file(self, number: int) -> Path:
        return self.folder / f"features-{number:07}.arrow"

    def _numbers_of(self, pattern: str) -> list[int]:
        return sorted(int(path.stem.partition("-")[2]) for path in self.folder.glob(pattern))


def _checksum(path: Path) -> bytes:
    return str(zlib.crc32(path.read_bytes())).encode()
