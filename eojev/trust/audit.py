"""Which labels are a random sample, and of which chips."""

import logging
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import comb, pdtrc

from eojev.core.errors import InputError
from eojev.core.features import COLOUR
from eojev.labels.columns import CANT_TELL, DRAWN_ELSEWHERE, QUEUE_DRAWS, is_drawn_at_random
from eojev.overlays.linear_head import LinearHead
from eojev.overlays.view import RunView
from eojev.stats.sampling import is_lopsided
from eojev.store.groups import places_of
from eojev.store.manifest import Manifest
from eojev.store.table import option_numbers
from eojev.trust.answers import Answers

log = logging.getLogger(__name__)

BEYOND_CHANCE = 0.001
WHY_LEFT_OUT: dict[str | None, str] = {
    **dict.fromkeys(QUEUE_DRAWS, "come from the uncertain or diverse queue or were picked, which is biased"),
    DRAWN_ELSEWHERE: "were drawn from another area or folder, or with other filters",
    None: "do not say how they were drawn (if at random, add --assume-random)",
}


class NoAudit(InputError):
    """The labels are no random sample of the run."""

    def __init__(self, question: str, why: str, remedy: str = "`eojev review --random N` draws one") -> None:
        super().__init__(f"the labels of {question!r} are no random sample of this run: {why}. {remedy}")
        self.why = why


def random_sample(answers: Answers, assume_random: bool) -> np.ndarray:
    """Which of the rows are a random sample. Labels that were picked for a reason would bias any figure."""
    _refuse_blanks(answers)
    labelled, biased = answers.is_labelled, answers.is_biased
    is_census = labelled.all() and not pc.any(pc.is_in(answers.rows["draw"], pa.array(QUEUE_DRAWS))).as_py()
    if is_census:
        return labelled
    usable = labelled & (~biased if assume_random else is_drawn_at_random(answers.rows))
    if usable.sum() < labelled.sum():
        why = " and ".join(_why_left_out(answers.rows["draw"].filter(labelled & ~usable)))
        if not usable.any():
            raise NoAudit(answers.name, why)
        log.warning("%s: some labels are left out: %s.", answers.name, why)
    return usable


def mended_since(answers: Answers, sample: np.ndarray, view: RunView) -> np.ndarray:
    """The rows that had failed and may still have been failing when the sample was drawn, so that it missed them."""
    mended_in = view.parts.mended_in()[answers.column("chip")]
    return mended_in > mended_in[sample].max(initial=0)


def refuse_a_lopsided_sample(answers: Answers, sample: np.ndarray, view: RunView) -> None:
    """A file can call its labels random, and yet hold one corner of a scene, or only its easy chips."""
    if view.head and view.is_taught(answers.name):
        _refuse_a_mined_sample(answers, sample, view.head.questions[answers.name])
    if repeats_places(answers.rows, sample, view.manifest):
        raise NoAudit(answers.name, "they are of the same places at several dates, which mostly tell the same")
    store, chips = view.parts.features, answers.column("chip")
    options = option_numbers(answers.rows["answer"], answers.question, answers.rows["options"])
    columns = [answers.rows["probability"].fill_null(0).to_numpy()]
    columns += [options == option for option in np.unique(options)]
    if view.manifest.tile:
        columns += [answers.column(name) for name in ("scene", "row", "col")]
    if COLOUR in store.sizes:
        columns += list(np.nan_to_num(store.gather({COLOUR: store.sizes[COLOUR]}, chips).matrices[COLOUR]).T)
    if is_lopsided(columns, sample):
        raise NoAudit(answers.name, "their chips differ from the others by more than chance, in place or in looks")


def repeats_places(rows: pa.Table, sample: np.ndarray, run: Manifest) -> bool:
    """Whether a sample of a run through time holds a place at several dates more often than chance would."""
    if len(run.dates) < 2 or sample.all() or not sample.any():
        return False
    places = places_of(rows, run)
    pairs_in_the_run, pairs_drawn = (comb(np.bincount(each), 2).sum() for each in (places, places[sample]))
    expected = pairs_in_the_run * comb(sample.sum(), 2) / comb(len(sample), 2)
    if not pairs_drawn:
        return False
    chance_of_so_many = pdtrc(pairs_drawn - 1, expected)  # the upper tail of a Poisson distribution
    return bool(chance_of_so_many < BEYOND_CHANCE)


def _refuse_a_mined_sample(answers: Answers, sample: np.ndarray, head: LinearHead) -> None:
    """Once an audit's mistakes have taught the head, what is left of that audit is its easy part.

    The training chips in the audit are then harder than the rest of the audit, and than the other training chips.
    """
    is_drawn = is_drawn_at_random(answers.trained)
    if not is_drawn.any() or sample.all() or not sample.any():
        return
    from scipy.stats import binom, hypergeom  # It is slow to import, and most audits never get here.

    is_missed = np.isin(answers.trained["digest"].to_numpy(), head.missed)
    drawn, missed = is_drawn.sum(), np.count_nonzero(is_missed & is_drawn)
    labelled = answers.where(sample)
    errors = np.count_nonzero(option_numbers(labelled.rows["answer"], answers.question) != labelled.truth())
    generous_rate = min(2 * (errors + 1) / sample.sum(), 1)
    chance_like_the_audit = binom.sf(missed - 1, drawn, generous_rate)
    chance_like_the_others = 0 if is_drawn.all() else hypergeom.sf(missed - 1, len(is_drawn), is_missed.sum(), drawn)
    if max(chance_like_the_audit, chance_like_the_others) < BEYOND_CHANCE:
        why = f"{drawn:,} of its hard chips have since taught the head, so the rest would flatter it"
        raise NoAudit(answers.name, why, "Draw a new one, with `eojev review --random N --seed 1`")


def _refuse_blanks(answers: Answers) -> None:
    blank = answers.rows["id"].filter(is_drawn_at_random(answers.rows) & ~answers.is_labelled)
    if len(blank):
        why = f"{len(blank):,} drawn chips were left blank, such as {blank[0]}"
        remedy = f'Label each, if only with "{CANT_TELL}". If the audit never got to them, delete their lines'
        raise NoAudit(answers.name, why, remedy)


def _why_left_out(draws: pa.ChunkedArray) -> list[str]:
    counts = Counter(WHY_LEFT_OUT[draw] for draw in draws.to_pylist())
    return [f"{count:,} {why}" for why, count in counts.items()]
