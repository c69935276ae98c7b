"""A model with a head, a policy or both. Its answers go through the same functions as the rows of a run."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from d3_runtime import (
    DecisionModel,
    IsWanted,
    Logits,
    Question,
    Request,
    RequestError,
    Response,
    distribution,
    make_answer,
)
from eojev.asking.answering import Outcome, encoded_by, network_features, with_answers
from eojev.asking.bound_task import FOR_THE_HEAD, BoundTask, Match
from eojev.asking.encoders import Encoder, recorded_choice
from eojev.asking.loaders import Loader, following_overlays
from eojev.asking.models import Device, DType, read_images
from eojev.asking.sightings import Sighting, sightings_of, with_statistics
from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.core.features import FeatureSpec
from eojev.core.files import PathLike
from eojev.imagery.grids import pixel_metres
from eojev.imagery.whole import open_files_among
from eojev.overlays import reasons
from eojev.overlays.binding import refuse
from eojev.overlays.head import ANSWERED_BY, Head, HeadLike
from eojev.overlays.policy import Policy, PolicyLike
from eojev.overlays.verdicts import judged, with_guarantees
from eojev.sources.chip import Chip
from eojev.store.features import FeatureStore, feature_table
from eojev.store.identity import encoder_changes
from eojev.store.table import blank_rows

NUMBER_FIELDS = ("value", "median", "low", "high", "calibration")
ADDED_FIELDS = ("answered_by", "accepted", "review_reason", "guarantee", *NUMBER_FIELDS)
SMALLEST_PROBABILITY = 1e-300

Row = dict[str, Any]


class NoModel(DecisionModel):
    """Under a head that was taught without a decision model, where none was asked for."""

    def __init__(self, encoder: Encoder | None) -> None:
        super().__init__(encoder.identity.name if encoder else "image statistics", "none", read_images)
        self.batch_size = encoder.batch_size if encoder else self.batch_size

    def check_questions(self, questions: Mapping[str, Question], images: int) -> None:
        for name in questions:
            raise RequestError(
                f"question {name!r} is not worded as one that the head was taught, and no decision model is loaded "
                "to answer it; name one beside the head"
            )

    def logits(self, requests: Sequence[Request]) -> list[dict[str, Logits]]:
        return [{} for _ in requests]


class OverlaidModel(DecisionModel):
    """What `eojev.load` gives with a head or a policy."""

    has_own_questions = True

    def __init__(
        self, model: DecisionModel, head: Head | None, policy: Policy | None, encoder: Encoder | None = None
    ) -> None:
        if head:
            head.check_model(model)
        if head and encoder:
            head.check_encoder(encoder.identity)
        if policy:
            policy.check(model, head)
        if policy and encoder:
            refuse("policy", encoder_changes(policy.binding.encoder, encoder.identity))
        # With a head it gives other answers, so nothing that was made for the model alone may take it for that.
        fingerprint = short_digest(model.fingerprint + head.fingerprint) if head else model.fingerprint
        super().__init__(f"{model.name} with a head" if head else model.name, fingerprint, model.image_reader)
        self.model, self.head, self.policy, self.encoder = model, head, policy, encoder
        self.task = BoundTask(head, policy)
        self.batch_size = model.batch_size
        self.arithmetic = model.arithmetic
        self.joint_questions = model.joint_questions
        self.image_placements = model.image_placements

    @classmethod
    def load(
        cls,
        load_model: Loader,
        head: HeadLike | None,
        policy: PolicyLike | None,
        *,
        is_optional: bool = False,
        encoder: PathLike | None = None,
        device: Device = None,
        dtype: DType = None,
    ) -> "OverlaidModel":
        """The files are read before the model takes its time to load, in the arithmetic that they record.

        A model that `is_optional` is left out where the head was made without one. The last three are the encoder's.
        """
        head = Head.load(head) if head else None
        policy = Policy.load(policy) if policy else None
        if policy:
            refuse("policy", policy.misfits(head))
        if encoder and not head:
            raise InputError("an encoder goes with a head that was taught on its features")
        loaded = None
        if head and head.encoder:
            loaded = recorded_choice((policy and policy.binding.encoder) or head.encoder, encoder, device, dtype)()
        if is_optional and head and not any(binding.model for binding in BoundTask(head, policy).bindings):
            return cls(NoModel(loaded), head, policy, loaded)
        return cls(following_overlays(load_model, head, policy)(), head, policy, loaded)

    def parse(self, request: Mapping[str, Any] | Request) -> Request:
        """A request with no questions gets those of the head and the policy, and by default their state."""
        parsed = self.model.read_request(self._completed(request) if isinstance(request, Mapping) else request)
        # Both refuse now, and not after the other requests are computed.
        for_the_model = self.task.for_the_model(parsed, self.task.match(parsed))
        self.model.check_questions(for_the_model.own_questions, len(parsed.pictures))
        return parsed

    def logits(self, requests: Sequence[Request]) -> list[dict[str, Logits]]:
        return [
            {name: Logits(_logarithms(answer), 0) for name, answer in response["answers"].items()}
            for response in self.decide(requests)
        ]

    def decide_while_wanted(self, requests: Sequence[Request], wanted: Sequence[IsWanted]) -> list[Response | None]:
        matches = list(map(self.task.match, requests))
        responses = self._ask_the_model(requests, matches, wanted)
        outcomes = [
            self._outcome(number, requests[number], matches[number], response)
            for number, response in enumerate(responses)
            if response is not None
        ]
        rows = self._overlaid_rows(outcomes)
        return [
            None if response is None else self._completed_response(response, request, match, rows.get(number, {}))
            for number, (response, request, match) in enumerate(zip(responses, requests, matches, strict=True))
        ]

    def _responses(self, requests: Sequence[Request]) -> list[Response]:
        return cast("list[Response]", self.decide_while_wanted(requests, [lambda: True] * len(requests)))

    def _completed(self, request: Mapping[str, Any]) -> dict[str, Any]:
        given = request.get("images")
        if given is None:
            given = []
        images = list(given) if isinstance(given, list | tuple) else [given]
        scenes = open_files_among(images)
        for at, scene in scenes.items():
            images[at] = Sighting.of_scene(scene, self.task.features)
        completed = {**request, "images": images}
        if request.get("questions") is None:
            completed["questions"] = self.task.default_questions()
            if request.get("state") is None:
                binding, shown = self.task.bindings[-1], list(scenes.values())
                size = pixel_metres(shown[0].grid) if shown else None
                completed["state"] = binding.state_writer().write(binding.state, shown, size)
        return completed

    def _ask_the_model(
        self, requests: Sequence[Request], matches: Sequence[Match], wanted: Sequence[IsWanted]
    ) -> list[Response | None]:
        """A request that the head answers alone gets a response with no answers."""
        narrowed = list(map(self.task.for_the_model, requests, matches))
        asked = [number for number, request in enumerate(narrowed) if request.questions]
        responses: list[Response | None] = [Response.empty(self.name) for _ in requests]
        if asked:
            found = self.model.decide_while_wanted([narrowed[at] for at in asked], [wanted[at] for at in asked])
            for number, response in zip(asked, found, strict=True):
                responses[number] = response
        return responses

    def _outcome(self, number: int, request: Request, match: Match, response: Response) -> Outcome:
        """The request as a chip of a run, with the model's answers and features under the bound ids."""
        names = dict.fromkeys(match.bound_names[name] for name in (*match.taught, *match.judged))
        questions = {name: self.task.questions[name] for name in names}
        # Each is a scene of its own, so that no answer depends on the requests beside it.
        chip = Chip(number, "", request.state, questions, request.pictures, scene=number)
        if not names:
            return Outcome(chip)
        features: dict[FeatureSpec, np.ndarray] = {}
        probabilities = {}
        for name, answer in response["answers"].items():
            bound = name[1:] if name.startswith(FOR_THE_HEAD) else match.bound_names.get(name)
            features |= network_features(response.features.get(name, {}), self.model, bound)
            if bound:
                probabilities[bound] = np.array(list(distribution(answer).values()))
                features[FeatureSpec.of_answers(bound, self.model.fingerprint)] = probabilities[bound]
        chip = with_statistics(chip, self.task.features, list(self.task.bindings[0].appearance))
        return Outcome(chip.with_features(features), probabilities)

    def _overlaid_rows(self, outcomes: Sequence[Outcome]) -> dict[int, dict[str, Row]]:
        """By the request's number and the question's bound id."""
        outcomes = [outcome for outcome in outcomes if outcome.chip.questions]
        if not outcomes:
            return {}
        chips = self._encoded([outcome.chip for outcome in outcomes])
        features = FeatureStore.of_table(self.task.features, feature_table(chips))
        table = with_answers(blank_rows(chips, self.task.questions), outcomes, self.model.name)
        if self.head:
            table = self.head.laid_over(table, features)
        if self.policy:
            table = with_guarantees(judged(table, features, self.policy), self.policy)
        rows: dict[int, dict[str, Row]] = {chip.index: {} for chip in chips}
        for row in table.select(["chip", "question", "probabilities", "message", *ADDED_FIELDS]).to_pylist():
            rows[row["chip"]][row["question"]] = row
        return rows

    def _encoded(self, chips: list[Chip]) -> list[Chip]:
        """With the features of the encoder and the vision tower that the head reads, and that asking has not given."""
        if self.encoder:
            chips = self.encoder.encoded(chips)
        for spec in self.head.vision_features if self.head else ():
            lacking = [at for at, chip in enumerate(chips) if spec not in chip.features and chip.pictures]
            if lacking:
                found = encoded_by(self.model, [chips[at] for at in lacking], fast=spec.kind == "fast")
                for at, chip in zip(lacking, found, strict=True):
                    chips[at] = chip
        return chips

    def _completed_response(
        self, response: Response, request: Request, match: Match, rows: Mapping[str, Row]
    ) -> Response:
        answers = {}
        for name, question in request.own_questions.items():
            row = rows.get(match.bound_names.get(name, ""), {})
            if name in match.taught:
                if row["probabilities"] is None:
                    raise RequestError(f"{name}: {row['message']}, such as the bands of a file")
                answer = make_answer(question, row["probabilities"])
                answer["answered_by"] = ANSWERED_BY
            else:
                answer = response["answers"][name]
            if row.get("calibration"):
                answer.update({field: row[field] for field in NUMBER_FIELDS})
            if self.policy:
                answer.update(self._verdict(self.policy, request, row if name in match.judged else {}))
            answers[name] = answer
        response.update(model=self.name, answers=answers)
        return response

    def _verdict(self, policy: Policy, request: Request, row: Row) -> dict[str, Any]:
        if row.get("calibration"):  # A number gets an interval, and no verdict.
            return {"accepted": None}
        if row.get("accepted") is None:
            return {"accepted": False, "review_reason": reasons.NOT_COVERED}
        max_cloud = policy.max_cloud
        if max_cloud is not None and any(each.cloud_share > max_cloud for each in sightings_of(request.pictures)):
            return {"accepted": False, "review_reason": reasons.TOO_CLOUDY}
        if row["accepted"]:
            return {"accepted": True, "guarantee": row["guarantee"]}
        return {"accepted": False, "review_reason": row["review_reason"]}


def _logarithms(answer: Mapping[str, Any]) -> np.ndarray:
    return np.log(np.maximum(list(distribution(answer).values()), SMALLEST_PROBABILITY))
