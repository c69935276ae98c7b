"""All that is known of earlier format versions. A migration happens in memory, and changes no file."""

import functools
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eojev.core.features import FeatureSpec
from eojev.store.features import FeaturePart, column_name, feature_column, stored_dtype
from eojev.store.table import reading_a_part

Stored = dict[str, Any]

# Where version 1 took a model's features. These stay, whatever becomes of the engine's own.
_TAPS_OF_VERSION_1: dict[str, Stored] = {
    "early": {"layers": [4], "pooling": "mean and deviation"},
    "last": {"layers": [-1], "pooling": "mean"},
    "fast": {"layers": [4], "input_size": 128, "pooling": "mean and deviation"},
    "hidden": {"layers": [-1], "pooling": "last token"},
}


def migrate(stored: Stored) -> Stored:
    """The JSON of a run, head, policy or training as this release would write it."""
    while step := _STEPS.get((stored["format"], stored["version"])):
        stored = step(stored) | {"version": stored["version"] + 1}
    return stored


def earlier_feature_file(path: Path) -> Path:
    """What version 1 wrote in place of the feature file `path`. Parts are never rewritten, so a run can hold both."""
    return path.with_suffix(".parquet")


def earlier_feature_part(path: Path) -> FeaturePart | None:
    earlier = earlier_feature_file(path)
    return functools.partial(_features_from_1, earlier) if earlier.exists() else None


def _run_from_1(run: Stored) -> Stored:
    plan = run["plan"]
    names = ["colour", *run["band_names"]]
    if plan["vision"]:
        names += ["early", "last"]
    if plan["fast"]:
        names.append("fast")
    for question in plan["asked"]:
        names += [f"hidden:{question}", f"answers:{question}"]
    encoder = run["model"] and run["model"]["fingerprint"]
    source = run["source"]
    return run | {
        "features": [_spec_from_1(name, encoder, run["band_names"]) for name in names],
        "source": source | {"inputs": source["locations"], "footprints": source["features"]},
        # The head and the policy of a cascade are known by the run's own copies of them.
        "escalation": run["escalation"] and run["escalation"]["model"],
    }


def _head_from_1(head: Stored) -> Stored:
    model = head["binding"]["model"]
    own_answers = [f"answers:{question}" for question in head["lessons"]]
    names = dict.fromkeys(name for lesson in head["lessons"].values() for name in lesson["features"])
    features = []
    for name in names:
        encoder = model["fingerprint"] if model and name not in own_answers else None
        features.append(_spec_from_1(name, encoder, head["band_names"]))
    return head | {"features": features}


def _policy_from_1(policy: Stored) -> Stored:
    """Its new fields have defaults."""
    return policy


def _training_from_1(training: Stored) -> Stored:
    return training | {"data": migrate(training["data"])}


def _spec_from_1(name: str, encoder: str | None, band_names: Mapping[str, list[str]]) -> Stored:
    kind, _, owner = name.partition(":")
    if kind == "colour":
        return {"kind": kind}
    if kind == "bands":
        return {"kind": kind, "source": owner or None, "bands": band_names[name]}
    return {"kind": kind, "question": owner or None, "encoder": encoder, **_TAPS_OF_VERSION_1.get(kind, {})}


def _features_from_1(path: Path, specs: Collection[FeatureSpec]) -> pa.Table:
    """Version 1 has a column for each feature's name, with each chip's vector as bytes."""
    with reading_a_part(path), pq.ParquetFile(path) as file:
        present = [spec for spec in specs if spec.name in file.schema_arrow.names]
        stored = file.read(["chip", *(spec.name for spec in present)])
    columns = {"chip": stored["chip"]}
    for spec in present:
        blobs, dtype = stored[spec.name].combine_chunks(), stored_dtype(spec)
        lengths = pc.binary_length(blobs).fill_null(0).to_numpy()
        for length in np.unique(lengths[lengths > 0]).tolist():
            has_length = lengths == length
            joined = blobs.filter(has_length).cast(pa.binary(length)).buffers()[1]
            size = length // dtype.itemsize
            vectors = np.frombuffer(joined, dtype, has_length.sum() * size).reshape(-1, size)
            columns[column_name(spec, size)] = feature_column(spec, vectors, has_length)
    return pa.table(columns)


_STEPS: dict[tuple[str, int], Callable[[Stored], Stored]] = {
    ("eojev-run", 1): _run_from_1,
    ("eojev-head", 1): _head_from_1,
    ("eojev-policy", 1): _policy_from_1,
    ("eojev-training", 1): _training_from_1,
}
