"""A head that learns a model's own answers: which chips to ask about next, and how far the head may be trusted."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.asking.cascade import Cascade
from eojev.fitting.heads import fit
from eojev.overlays.head import ANSWERED_BY, Head
from eojev.overlays.policy import Policy
from eojev.overlays.rule import Rule
from eojev.overlays.view import RunView
from eojev.stats import agreement
from eojev.store.agreement import Agreement
from eojev.store.table import is_unanswered

# Sample sizes, as multiples of the square root of the number of chips: a head's errors fall about as the square root of
# its labels, and each error that is left costs calls in proportion to the chips.
FIRST_ROUND, LATER_ROUNDS = 1.75, 1.15
FEWEST_IN_THE_FIRST_ROUND = 30
MOST_ROUNDS = 10
UNSURE_POOL = 5  # A round is drawn from this many times as many of the least sure chips, which are often alike.
LEAST_SAVING = 0.1  # of the calls. For less, a map that is wholly the model's is worth more.


def round_size(chips: int, rounds_so_far: int) -> int:
    if rounds_so_far:
        return math.ceil(LATER_ROUNDS * math.sqrt(chips))
    return max(FEWEST_IN_THE_FIRST_ROUND, math.ceil(FIRST_ROUND * math.sqrt(chips)))


def could_pay(view: RunView, record: Agreement) -> bool:
    """Whether a perfect head would save enough."""
    chips = usable_chips(view.table)
    left = chips - round_size(chips, 0)
    if left < 1 or not (_learnable(view) and view.parts.features.best_of_images):
        return False
    allowed = agreement.allowed_disagreements(chips, record.share)
    calls = agreement.forecast(np.ones(left), left, allowed, record.risk).calls
    return left - calls >= LEAST_SAVING * chips


def usable_chips(rows: pa.Table) -> int:
    return pc.count_distinct(rows["chip"].filter(pc.equal(rows["status"], "ok"))).as_py()


def open_chips(rows: pa.Table) -> np.ndarray:
    """The usable ones that lack an answer."""
    return np.unique(rows["chip"].to_numpy()[is_unanswered(rows)])


@dataclass(frozen=True)
class StandIn:
    head: Head
    view: RunView  # with the model's answers so far
    record: Agreement

    @classmethod
    def fitted(cls, view: RunView, record: Agreement) -> "StandIn | None":
        """None if the model has given no answer to learn from."""
        is_learnable = pc.field("question").isin(_learnable(view)) & pc.field("options").is_null()
        rows = view.table.filter(is_learnable & pc.field("answer").is_valid())
        store = view.parts.features
        spec = store.best_of_images
        assert spec is not None
        block = store.gather({spec: store.sizes[spec]}, np.unique(rows["chip"].to_numpy()))
        rows = rows.filter(pc.field("chip").isin(block.chips[block.has([spec])]))
        if not len(rows):
            return None
        labels = rows.select(["chip", "question"]).append_column("label", rows["answer"])
        labels = labels.append_column("draw", pa.repeat("model", len(rows)))
        return cls(fit(view, labels, takes_one_class=True), view, record)

    @cached_property
    def forecast(self) -> agreement.Forecast:
        """For the chips that are still open."""
        scores = self._open_scores["score"].to_numpy().clip(0)
        return agreement.forecast(scores, len(self._open), self._allowed, self.record.risk)

    @property
    def all_calls(self) -> float:
        """Those made, and those forecast."""
        return self._chips - len(self._open) + self.forecast.calls

    @property
    def should_learn_more(self) -> bool:
        """While a round saves more than it costs. A forecast is noisy, so it takes two that do not to stop."""
        forecasts = [*self.record.forecasts, self.all_calls]
        size = round_size(self._chips, len(self.record.rounds))
        could_gain = self.forecast.calls - self.forecast.sample > size and len(self._open) > 2 * size
        has_gained = len(forecasts) <= 2 or np.argmin(forecasts) >= len(forecasts) - 2
        return bool(could_gain and has_gained and len(self.record.rounds) < MOST_ROUNDS)

    @property
    def pays(self) -> bool:
        return self.all_calls <= (1 - LEAST_SAVING) * self._chips

    def unsure_chips(self, rng: np.random.Generator) -> np.ndarray:
        size = round_size(self._chips, len(self.record.rounds))
        scored = self._open_scores.filter(pc.field("score") >= 0)
        of_chips = scored.group_by("chip", use_threads=False).aggregate([("score", "min")])
        order = np.lexsort((rng.random(len(of_chips)), of_chips["score_min"].to_numpy()))
        least_sure = of_chips["chip"].to_numpy()[order[: UNSURE_POOL * size]]
        return rng.permutation(least_sure)[:size]

    def random_chips(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self._open)[: self.forecast.sample]

    def certified_threshold(self) -> float | None:
        """Once the model has answered the recorded sample. None unless the head then saves enough."""
        assert self.record.sample is not None
        is_sampled = pc.field("chip").isin(self.record.sample)
        of_the_model = self.view.table.filter(is_sampled)
        # A sampled chip that failed might have disagreed, so it counts as one that did.
        as_drawn = of_the_model.set_column(
            of_the_model.schema.get_field_index("status"), "status", pa.repeat("ok", len(of_the_model))
        )
        of_the_head = self._scored(as_drawn)
        differs = pc.not_equal(of_the_head["answer"], of_the_model["answer"]).fill_null(True)
        disagreeing = of_the_head.filter(differs).group_by("chip", use_threads=False).aggregate([("score", "max")])
        sample = len(self.record.sample)
        threshold = agreement.certified_threshold(
            disagreeing["score_max"].to_numpy(), len(self._open) + sample, sample, self._allowed, self.record.risk
        )
        if threshold is None:
            return None
        saved = np.count_nonzero(self._open_scores["score"].to_numpy() >= threshold) / len(self.head.questions)
        return threshold if saved >= LEAST_SAVING * self._chips else None

    def sure_answers(self) -> pa.Table:
        """The rows of the chips that the head may answer and nobody has. Agreement is no verdict, so they get none."""
        rule = Rule(head=self.head.fingerprint, threshold=self.record.threshold)
        policy = Policy(rules=dict.fromkeys(self.head.questions, rule), binding=self.head.description.binding)
        blank = self.view.table.filter(pc.field("chip").isin(self._open))
        rows = Cascade(self.head, policy).sure_answers(blank, self.view.parts.features)
        for name in ("accepted", "review_reason"):
            rows = rows.set_column(rows.schema.get_field_index(name), name, blank[name])
        answered = pc.unique(rows["chip"].filter(rows["answer"].is_valid()))
        return rows.filter(pc.field("chip").isin(answered))

    @cached_property
    def _open(self) -> np.ndarray:
        """The chips with no answer at all that the head may come to answer."""
        table = self.view.table
        answered = table["chip"].filter(table["answer"].is_valid()).to_numpy()
        drawn = [*self.record.taught, *self.record.failed, *(self.record.sample or ())]
        return np.setdiff1d(open_chips(table), np.union1d(answered, np.array(drawn, int)))

    @cached_property
    def _open_scores(self) -> pa.Table:
        is_taught = pc.field("question").isin(list(self.head.questions))
        return self._scored(self.view.table.filter(pc.field("chip").isin(self._open) & is_taught))

    def _scored(self, rows: pa.Table) -> pa.Table:
        """The head's answer for each row, with the score that a policy compares. It is -1 where the head has none."""
        rows = self.head.laid_over(rows, self.view.parts.features)
        is_the_heads = pc.equal(rows["answered_by"], ANSWERED_BY).fill_null(False).to_numpy()
        scores = np.where(is_the_heads, rows["probability"].to_numpy(), -1)
        return rows.select(["chip", "answer"]).append_column("score", pa.array(scores))

    @cached_property
    def _chips(self) -> int:
        return usable_chips(self.view.table)

    @property
    def _allowed(self) -> int:
        return agreement.allowed_disagreements(self._chips, self.record.share)


def _learnable(view: RunView) -> list[str]:
    """A head's value for a number would never equal the model's."""
    return [name for name, question in view.questions.items() if not question.number]
