"""A taught head for each question, and its file: safetensors, with a description in the metadata."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy

from d3_runtime import DecisionModel, ImageEncoder
from eojev.core.differences import changes
from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.core.features import FeatureSpec
from eojev.core.files import PathLike, local_file, refuse_other_content, replacing
from eojev.overlays.arrays import have_digests
from eojev.overlays.binding import refuse, round_metres
from eojev.overlays.description import HeadDescription
from eojev.overlays.familiarity import Familiarity
from eojev.overlays.linear_head import LinearHead
from eojev.overlays.training_ground import NO_WINDOWS, overlaps_training
from eojev.store.features import FeatureStore
from eojev.store.formats import read_stored
from eojev.store.identity import EncoderIdentity, ModelIdentity
from eojev.store.manifest import Manifest, feature_changes
from eojev.store.table import ANSWER_COLUMNS, answer_columns, positions_of, with_values
from eojev.tasks.quantity import CROSS_VALIDATED, UNCHECKED
from eojev.tasks.questions import in_order

log = logging.getLogger(__name__)

ANSWERED_BY = "head"
UNANSWERED = {**dict.fromkeys(ANSWER_COLUMNS), "message": "the head reads features that this chip lacks"}


@dataclass(frozen=True, eq=False)
class Head:
    """Answers the questions that it was taught, from a run's features. `eojev.teach` makes one."""

    description: HeadDescription
    questions: Mapping[str, LinearHead]

    def __repr__(self) -> str:
        return f"<Head for {', '.join(self.questions)}>"

    @classmethod
    def load(cls, head: "HeadLike") -> "Head":
        """Read a head.

        Args:
            head: A file that `save` or `eojev teach` wrote, in this release or an earlier one.
        """
        if isinstance(head, Head):
            return head
        path = local_file(head)
        questions = {}
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                description = read_stored(HeadDescription, (file.metadata() or {}).get("eojev", ""), path)
                for number, name in enumerate(description.lessons):
                    keys = [key for key in file.keys() if key.startswith(f"{number}.")]  # noqa: SIM118 (no dict)
                    questions[name] = LinearHead(**{key.partition(".")[2]: file.get_tensor(key) for key in keys})
        except (safetensors.SafetensorError, OSError, TypeError) as error:
            raise InputError(f"cannot read {path} as a head: {error}") from None
        return cls(description, questions)

    def save(self, path: PathLike) -> None:
        """Write the head.

        Args:
            path: The file, which by custom ends in `.safetensors`.
        """
        content = safetensors.numpy.save(self._tensors(), {"eojev": self.description.model_dump_json()})
        refuse_other_content(Path(path).expanduser(), self.description.format)
        with replacing(Path(path).expanduser()) as partial:
            partial.write_bytes(content)

    @cached_property
    def fingerprint(self) -> str:
        return short_digest(b"".join(tensor.tobytes() for tensor in self._tensors().values()))

    @cached_property
    def features(self) -> dict[FeatureSpec, int]:
        """What it needs of a run, with the sizes. The answers of its own earlier questions it supplies itself."""
        needed = {}
        for question in self.questions:
            for spec, size in self.description.read_by(question).items():
                if not spec.is_supplied_by_the_head:
                    needed[spec] = size
        return needed

    @property
    def vision_features(self) -> list[FeatureSpec]:
        return [spec for spec in self.features if spec.is_from_a_network and not spec.question]

    @property
    def encoder(self) -> EncoderIdentity | None:
        """The one whose features it reads."""
        recorded = self.description.binding.encoder
        return recorded if recorded and recorded.spec in self.features else None

    @property
    def model_features(self) -> list[FeatureSpec]:
        """Those that it reads of a decision model."""
        of_the_encoder = self.encoder and self.encoder.spec
        return [spec for spec in self.features if spec.encoder and spec != of_the_encoder]

    @property
    def reads_a_model(self) -> bool:
        return bool(self.model_features)

    def trained_on(self, question: str, *, directly: bool = False) -> np.ndarray:
        """The digests of the chips that shaped a question's answers.

        Args:
            question: Its id.
            directly: Leave out the chips that taught only an earlier question, whose answers this one reads.
        """
        digests = [each.digests for each in self._shaping(question, directly)]
        return np.concatenate([np.array([], np.int64), *digests])

    def overlaps_training(self, question: str, rows: pa.Table, run: Manifest) -> np.ndarray:
        """For each of a question's rows, whether it shares ground with one that shaped its answers."""
        windows = np.concatenate([NO_WINDOWS, *(each.windows for each in self._shaping(question))])
        return overlaps_training(rows, run, self.trained_on(question), windows)

    def completed_by(self, other: "Head") -> "Head":
        """With the questions that only `other` answers. Both must fit one run."""
        own, theirs = self.description, other.description
        kept = {name: head for name, head in other.questions.items() if name not in self.questions}
        if not kept:
            return self
        features = list(dict.fromkeys([*own.features, *(spec for name in kept for spec in theirs.read_by(name))]))
        if len({spec.name for spec in features}) < len(features):
            raise InputError(f"the new head and that for {', '.join(kept)} read different answers; teach them together")
        binding = own.binding.model_copy(update={"questions": theirs.binding.questions | own.binding.questions})
        lessons = own.lessons | {name: theirs.lessons[name] for name in kept}
        return Head(HeadDescription(binding=binding, features=features, lessons=lessons), {**self.questions, **kept})

    def check_run(self, run: Manifest) -> None:
        binding = self.description.binding.trusting_pictures_for(run)
        refuse("head", [*self._feature_differences(run), *binding.differences(run)])

    def say_what_is_trusted(self, run: Manifest) -> None:
        binding = self.description.binding
        if not (binding.is_of_plain_pictures and run.scenes):
            return
        if binding.trusting_pictures_for(run).appearance != binding.appearance:
            log.warning("The head's pictures are taken to show reflectance from 0 to 0.275, as this run's chips do.")
        if run.chip_sizes and not binding.chip_metres:
            log.warning(
                "The head's pictures are taken to be %s m across, as this run's chips are. "
                "With `teach --chip-size`, that is checked.",
                round_metres(run.chip_sizes[0]),
            )

    def check_model(self, model: DecisionModel) -> None:
        if any(spec.encoder != model.fingerprint for spec in self.model_features):
            refuse("head", [f"the model was {self.description.binding.model} and is now {ModelIdentity.of(model)}"])
        if any(spec.is_from_a_network for spec in self.model_features) and not isinstance(model, ImageEncoder):
            raise InputError(f"{model.name} gives answers only, and the head reads the features of a local model")

    def check_encoder(self, encoder: EncoderIdentity) -> None:
        if self.encoder and self.encoder.fingerprint != encoder.fingerprint:
            refuse("head", [f"the encoder was {self.encoder} and is now {encoder}"])

    def check_features(self, stored: FeatureStore) -> None:
        missing = [spec.name for spec, size in self.features.items() if stored.sizes.get(spec) != size]
        if missing:
            raise InputError(
                f"the head reads the features {', '.join(missing)}, which this run did not store in that form; "
                "`eojev run --head` computes what a head needs"
            )

    def laid_over(self, table: pa.Table, features: FeatureStore) -> pa.Table:
        """`table` with this head's answers in place of the model's."""
        binding = self.description.binding
        # A row that words the question in its own way keeps the model's answer.
        is_for_the_head = pc.and_(pc.equal(table["status"], "ok"), table["options"].is_null()).to_numpy()
        is_another_size = binding.is_another_size(table["chip_metres"].to_numpy())
        outputs_of = self._outputs(features)
        for name in self.questions:
            open_rows = positions_of(table, name)
            open_rows = open_rows[is_for_the_head[open_rows]]
            table = with_values(table, open_rows, UNANSWERED)
            if is_another_size[open_rows].any():
                message = f"the head was taught on chips of another ground size ({binding.describe_sizes()})"
                table = with_values(table, open_rows[is_another_size[open_rows]], {"message": message})
            if name in outputs_of:
                chips, outputs = outputs_of[name]
                rows = positions_of(table, name, chips)
                is_open = np.isin(rows, open_rows) & ~is_another_size[rows]
                table = self._with_answers(table, name, rows[is_open], outputs[is_open], features)
        return table

    def _with_answers(
        self, table: pa.Table, name: str, rows: np.ndarray, outputs: np.ndarray, features: FeatureStore
    ) -> pa.Table:
        head, question = self.questions[name], self.description.binding.questions[name]
        columns = answer_columns(question, head.probabilities(outputs, question), ANSWERED_BY)
        columns |= head.number_columns(outputs, question)
        if familiarity := self.description.lessons[name].familiarity:
            answered = table.select(["chip", "scene", "digest"]).take(rows)
            is_unchecked = _intervals_are_unchecked(answered, head, familiarity, features)
            columns["calibration"] = np.where(is_unchecked, UNCHECKED, CROSS_VALIDATED)
        return with_values(table, rows, columns | {"message": None})

    def _shaping(self, question: str, directly: bool = False) -> list[LinearHead]:
        """The question's own head, and those of the earlier questions whose answers it reads."""
        if question not in self.questions:
            return []
        found = [self.questions[question]]
        for spec in self.description.read_by(question):
            if spec.is_supplied_by_the_head and not directly:
                found += self._shaping(str(spec.question))
        return found

    def _outputs(self, features: FeatureStore) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each question, the chips that have its features, and their outputs."""
        questions = self.description.binding.questions
        read_by = {name: self.description.read_by(name) for name in in_order(questions) if name in self.questions}
        chips, outputs = defaultdict(list), defaultdict(list)
        for block in features.blocks(self.features):
            for name, specs in read_by.items():
                head, has_features = self.questions[name], block.has(specs)
                found = head.outputs(block.joined(specs))
                chips[name].append(block.chips[has_features])
                outputs[name].append(found[has_features])
                probabilities = np.where(has_features[:, None], head.probabilities(found, questions[name]), np.nan)
                block = block.with_feature(FeatureSpec.of_answers(name), probabilities)
        return {name: (np.concatenate(chips[name]), np.concatenate(outputs[name])) for name in chips}

    def _feature_differences(self, run: Manifest) -> Iterator[str]:
        theirs = {spec.name: spec for spec in run.features}
        for spec in self.features:
            if spec.name in theirs and theirs[spec.name].encoder != spec.encoder:
                binding = self.description.binding
                before, after = (binding.encoder, run.encoder) if spec.kind == "fast" else (None, None)
                what = "encoder" if before or after else "model"
                yield f"the {what} was {before or binding.model} and is now {after or run.model}"
                break
        yield from feature_changes(self.features, run.features)
        for spec in self.features:
            if spec.bands and spec.name not in theirs:
                yield from changes("the bands", spec.describe(), None)

    def _tensors(self) -> dict[str, np.ndarray]:
        return {
            f"{number}.{field}": np.ascontiguousarray(tensor)
            for number, head in enumerate(self.questions.values())
            for field, tensor in head._asdict().items()
        }


HeadLike = Head | PathLike


def _intervals_are_unchecked(
    rows: pa.Table, head: LinearHead, familiarity: Familiarity, features: FeatureStore
) -> np.ndarray:
    """Errors on held-out labels say little of another kind of chip, or of any chip on another kind of site."""
    chips, sites = rows["chip"].to_numpy(), rows["scene"].fill_null(0).to_numpy()
    taught_sites = sites[have_digests(rows, head.digests)]
    elsewhere = np.flatnonzero(~np.isin(sites, taught_sites))
    elsewhere = elsewhere[np.argsort(chips[elsewhere])]
    is_unchecked = familiarity.is_unfamiliar(chips, features)
    is_unchecked[elsewhere] |= familiarity.is_on_another_site(chips[elsewhere], sites[elsewhere], features)
    return is_unchecked
