"""The kind of chip that an audit has seen. A policy holds back any other, however sure its answer."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from eojev.overlays.arrays import valid_shares
from eojev.overlays.familiarity import Familiarity
from eojev.overlays.head import Head
from eojev.store.features import FeatureStore

# A chip is a sliver if it has clearly less valid ground than all but a rare few of the audited run.
RARE = 0.01
VALID_SHARE_TOLERANCE = 0.9


class Scope(BaseModel):
    model_config = ConfigDict(frozen=True)

    least_valid: float  # share of a chip. A sliver's picture is filled with other ground, so its features hide it.
    familiarity: Familiarity

    @classmethod
    def of(cls, rows: pa.Table, features: FeatureStore, head: Head | None) -> "Scope":
        """`rows` are the usable ones of the audited run."""
        least_valid = np.quantile(valid_shares(rows), RARE, method="lower") * VALID_SHARE_TOLERANCE
        # The next run with that head computes only the features that it reads.
        read = [spec for spec in head.features if spec.bands or spec in head.vision_features] if head else []
        familiarity = Familiarity.of(features, rows["chip"].to_numpy(), among=read or features.sizes)
        return cls(least_valid=float(least_valid), familiarity=familiarity)
