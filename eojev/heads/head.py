"""A taught head for each question, and its file: safetensors, with a description in the metadata."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pydantic import BaseModel

from eojev.binding import Binding, refuse
from eojev.errors import InputError
from eojev.files import replacing
from eojev.heads.linear import LinearHead
from eojev.jobs.features import FeatureBlock
from eojev.jobs.manifest import Manifest, changes
from eojev.questions import stages
from eojev.stored import read_stored
from eojev.table import ANSWER_COLUMNS, answer_columns, positions_of, with_values

ANSWERED_BY = "head"
WITHOUT_MODEL = ("colour", "bands", "answers")


class Lesson(BaseModel):
    """What one question's head reads, and how it did on labels that it had not seen."""

    features: dict[str, int]  # their lengths, in order
    regularisation: float
    labels: int
    scored_labels: int  # those that cross-validation could test
    unlabelled_options: list[str]  # It never gives these answers.
    metric: Literal["accuracy", "r2"]
    scores: dict[str, float | None]  # of the head, the model alone and colour statistics


class Description(BaseModel):
    format: Literal["eojev-head"] = "eojev-head"
    version: Literal[1] = 1
    binding: Binding
    band_names: dict[str, list[str]]
    lessons: dict[str, Lesson]


@dataclass(frozen=True, eq=False)
class Head:
    description: Description
    questions: Mapping[str, LinearHead]

    def __repr__(self) -> str:
        return f"<Head for {', '.join(self.questions)}>"

    @classmethod
    def load(cls, head: "HeadLike") -> "Head":
        if isinstance(head, Head):
            return head
        path = Path(head).expanduser()
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                description = read_stored(Description, (file.metadata() or {}).get("eojev", ""), path)
                parts = [
                    LinearHead(*(file.get_tensor(f"{number}.{field}") for field in LinearHead._fields))
                    for number in range(len(description.lessons))
                ]
        except (safetensors.SafetensorError, OSError) as error:
            raise InputError(f"cannot read {path} as a head: {error}") from None
        return cls(description, dict(zip(description.lessons, parts, strict=True)))

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path).expanduser()) as partial:
            partial.write_bytes(safetensors.numpy.save(self._tensors(), {"eojev": self.description.model_dump_json()}))

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(tensor.tobytes() for tensor in self._tensors().values())).hexdigest()[:16]

    @cached_property
    def features(self) -> dict[str, int]:
        """What it needs of a run. The answers of its own earlier questions it supplies itself."""
        read = {name: size for lesson in self.description.lessons.values() for name, size in lesson.features.items()}
        return {name: size for name, size in read.items() if name not in [f"answers:{own}" for own in self.questions]}

    @property
    def needs_model(self) -> bool:
        return any(name.partition(":")[0] not in WITHOUT_MODEL for name in self.features)

    def trained_on(self, question: str, *, directly: bool = False) -> np.ndarray:
        """Digests of the chips that shaped a question's answers: directly, or also through earlier questions."""
        if question not in self.questions:
            return np.array([], np.int64)
        reads = () if directly else self.description.lessons[question].features
        earlier = [self.trained_on(name.partition(":")[2]) for name in reads if name.startswith("answers:")]
        return np.concatenate([self.questions[question].digests, *earlier])

    def check(self, run: Manifest) -> None:
        differences = list(self.description.binding.differences(run))
        for name, bands in self.description.band_names.items():
            differences += changes("the bands", ", ".join(bands), ", ".join(run.band_names.get(name, ())))
        refuse("head", differences)

    def check_features(self, stored: Mapping[str, int]) -> None:
        if missing := [name for name, size in self.features.items() if stored.get(name) != size]:
            raise InputError(
                f"the head reads the features {', '.join(missing)}, which this run did not store in that form; "
                "`eojev run --head` computes what a head needs"
            )

    def answer(self, table: pa.Table, blocks: Iterable[tuple[np.ndarray, FeatureBlock]]) -> pa.Table:
        """`table` with this head's answers in place of the model's."""
        asked = self.description.binding.questions
        found = defaultdict(list)
        for chips, features in blocks:
            for name in (name for stage in stages(asked) for name in stage if name in self.questions):
                parts = [features[feature] for feature in self.description.lessons[name].features]
                usable = ~np.any([np.isnan(part).all(1) for part in parts], axis=0)
                outputs = self.questions[name].outputs(np.hstack(parts))
                found[name].append((chips[usable], outputs[usable]))
                probabilities = self.questions[name].probabilities(outputs, asked[name])
                features[f"answers:{name}"] = np.where(usable[:, None], probabilities, np.nan)
        # A row that words the question in its own way keeps the model's answer.
        is_ok = np.append((table["status"].to_numpy() == "ok") & table["options"].is_null().to_numpy(), False)
        for name, head in self.questions.items():
            rows = positions_of(table, name)
            cleared = {**dict.fromkeys(ANSWER_COLUMNS), "message": "the head reads features that this chip lacks"}
            table = with_values(table, rows[is_ok[rows]], cleared)
            if found[name]:
                chips, outputs = map(np.concatenate, zip(*found[name], strict=True))
                rows = positions_of(table, name, chips)
                kept = is_ok[rows]
                columns = answer_columns(asked[name], head.probabilities(outputs[kept], asked[name]), ANSWERED_BY)
                columns |= head.number_columns(outputs[kept], asked[name])
                table = with_values(table, rows[kept], columns | {"message": None})
        return table

    def _tensors(self) -> dict[str, np.ndarray]:
        return {
            f"{number}.{field}": np.ascontiguousarray(tensor)
            for number, head in enumerate(self.questions.values())
            for field, tensor in head._asdict().items()
        }


HeadLike = Head | str | os.PathLike[str]
