"""Which of a request's questions a head answers, and which a policy judges."""

from dataclasses import dataclass, replace
from functools import cached_property

from d3_runtime import Request, RequestError
from eojev.asking.sightings import sightings_of
from eojev.core.features import FeatureSpec
from eojev.overlays.binding import Binding, round_metres, wording
from eojev.overlays.head import Head
from eojev.overlays.policy import Policy
from eojev.tasks.questions import TaskQuestion

FOR_THE_HEAD = "\0"  # starts the id of a question that the model is asked only for the head to read


@dataclass(frozen=True)
class Match:
    """The names in `taught` and `judged` are the request's own."""

    bound_names: dict[str, str]  # the id in the head or the policy, for each question that is worded as theirs
    taught: list[str]
    judged: list[str]


@dataclass(frozen=True)
class BoundTask:
    head: Head | None
    policy: Policy | None

    @cached_property
    def bindings(self) -> list[Binding]:
        of_the_head = [self.head.description.binding] if self.head else []
        return [*of_the_head, self.policy.binding] if self.policy else of_the_head

    @cached_property
    def questions(self) -> dict[str, TaskQuestion]:
        return {name: question for binding in self.bindings for name, question in binding.questions.items()}

    @cached_property
    def features(self) -> list[FeatureSpec]:
        """All that the head and the policy's check read."""
        checked = self.policy.scope.familiarity.features if self.policy and self.policy.scope else []
        return [*(self.head.features if self.head else ()), *checked]

    @cached_property
    def read_questions(self) -> dict[str, TaskQuestion]:
        """Those whose answers or hidden states the head takes from the model."""
        names = [spec.question for spec in self.head.features if spec.question] if self.head else []
        return {name: self.questions[name] for name in names}

    def default_questions(self) -> dict[str, TaskQuestion]:
        """One that comes after another is for the head alone, since a request has no stages."""
        return {name: each for name, each in self.questions.items() if not each.after or self._is_taught(name)}

    def match(self, request: Request) -> Match:
        """Refuses a question of the head's that the head cannot answer, which the model would answer unasked."""
        bound_names = {}
        for name, question in request.own_questions.items():
            alike = [bound for bound, own in self.questions.items() if wording(own) == wording(question)]
            if alike:
                bound_names[name] = name if name in alike else alike[0]
        taught = [name for name, bound in bound_names.items() if self._is_taught(bound)]
        if taught:
            self._check_for_the_head(request)
        judged = [name for name, bound in bound_names.items() if self._is_judged(bound, request)]
        return Match(bound_names, taught, judged)

    def for_the_model(self, request: Request, match: Match) -> Request:
        """Without the head's questions, but for those that it reads or that sway the others' answers."""
        if not match.taught:
            return request
        left = {name: each for name, each in request.own_questions.items() if name not in match.taught}
        if self.bindings[0].is_joint and (left or self.read_questions):
            return request
        asked = {match.bound_names.get(name) for name in left}
        read = {f"{FOR_THE_HEAD}{name}": each for name, each in self.read_questions.items() if name not in asked}
        narrowed = replace(request, questions=left | read)
        return narrowed if request.questions == request.own_questions else narrowed.in_both_orders()

    def _is_taught(self, name: str) -> bool:
        return self.head is not None and name in self.head.questions

    def _is_judged(self, name: str, request: Request) -> bool:
        if self.policy is None or name not in self.policy.rules:
            return False
        binding = self.policy.binding
        if not binding.fits_pictures([each.appearance for each in sightings_of(request.pictures)]):
            return False
        return self._is_taught(name) or (_is_asked_as(binding, request) and not self.questions[name].after)

    def _check_for_the_head(self, request: Request) -> None:
        binding, sightings = self.bindings[0], sightings_of(request.pictures)
        if not binding.fits_pictures([each.appearance for each in sightings]):
            views = "; ".join(" or ".join(seen) for seen in binding.appearance.values())
            raise RequestError(
                f"the head was taught on {len(binding.appearance)} image(s) shown as {views}; "
                "render yours alike with eojev.read"
            )
        if (metres := sightings[0].metres) and binding.is_another_size(metres):
            raise RequestError(
                f"the head was taught on a ground size of {binding.describe_sizes()}, "
                f"and this image shows {round_metres(metres)} m"
            )
        if any(question.after for question in self.read_questions.values()):
            raise RequestError("the head reads what the model makes of a chain of questions, which takes `eojev run`")
        if self.read_questions and not _is_asked_as(binding, request):
            raise RequestError(f"the head reads the model's answers, so ask as its run did: state {binding.state!r}")


def _is_asked_as(binding: Binding, request: Request) -> bool:
    is_plain = request.questions == request.own_questions and not request.inline
    return is_plain and binding.fits_state(request.state) and binding.fits_together(request.questions.values())
