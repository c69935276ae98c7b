"""Lays a policy over rows: which are accepted, why the others are not, and what stands behind that."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from eojev.overlays import reasons
from eojev.overlays.arrays import are_accepted, valid_shares
from eojev.overlays.binding import Binding
from eojev.overlays.policy import Policy
from eojev.overlays.population import AuditedChips
from eojev.overlays.rule import Rule
from eojev.overlays.scope import Scope
from eojev.store.features import FeatureStore
from eojev.store.manifest import Manifest
from eojev.store.table import positions_of, probability_matrix, with_values
from eojev.tasks.quantity import CONFORMAL, UNAUDITED, UNCALIBRATED, UNCHECKED, Quantity

Doubts = dict[str, np.ndarray]  # the rows that each reason holds for. A row gets the first of its reasons.

READ_COLUMNS = ["chip", "status", "digest", "answer", "options", "probabilities", "low", "median", "high"]


def judged(table: pa.Table, features: FeatureStore, policy: Policy, run: Manifest | None = None) -> pa.Table:
    """`table` with `accepted` and `review_reason` filled in, and with conformal intervals for numbers.

    `run` is given where `table` is a whole run's, since only that can be the audited one.
    """
    least_valid = policy.population.min_valid if policy.population else 0
    about_the_chips = chip_doubts(table, features, policy.binding, policy.scope, least_valid)
    for name, rule in policy.rules.items():
        question = policy.binding.questions[name]
        positions = positions_of(table, name)
        rows = table.select(READ_COLUMNS).take(positions)
        audited = rule.audited if rule.audited and rule.audited.are(rows, run) else None
        is_answered = rows["answer"].is_valid().to_numpy()
        is_covered = is_answered if rule.any_wording else is_answered & rows["options"].is_null().to_numpy()
        if not question.number:
            why = np.where(is_answered[~is_covered], reasons.NOT_COVERED, reasons.NO_ANSWER)
            table = with_values(table, positions[~is_covered], {"review_reason": why})
        rows, positions = rows.filter(is_covered), positions[is_covered]
        doubts = {reason: holds[positions] for reason, holds in about_the_chips.items()} | _outside(audited, rows)
        if question.number:
            doubts.pop(reasons.NEAR_TRAINING, None)  # An interval is only the safer there.
            table = _with_intervals(table, positions[~any_doubt(doubts)], rule, question.number, audited is not None)
            if rule.margin is not None:
                table = with_values(table, positions[any_doubt(doubts)], {"calibration": UNCHECKED})
        else:
            doubts |= rule.doubts(probability_matrix(rows, len(question.keys)), question)
            table = with_values(table, positions, _verdict_columns(doubts))
    return table


def with_guarantees(table: pa.Table, policy: Policy, run: Manifest | None = None) -> pa.Table:
    is_accepted = are_accepted(table)
    for name in policy.rules:
        positions = positions_of(table, name)
        guarantee = policy.promise(name, table, run)
        table = with_values(table, positions[is_accepted[positions]], {"guarantee": guarantee})
    return table


def chip_doubts(
    rows: pa.Table, features: FeatureStore, binding: Binding, scope: Scope | None, least_valid: float
) -> Doubts:
    """The reasons not to accept any answer about a chip. None of them depends on a label."""
    doubts = {
        reasons.GROUND_SIZE: binding.is_another_size(rows["chip_metres"].to_numpy()),
        reasons.TOO_LITTLE_GROUND: valid_shares(rows) < max(least_valid, scope.least_valid if scope else 0),
    }
    if scope:
        doubts[reasons.UNFAMILIAR] = scope.familiarity.is_unfamiliar(rows["chip"].to_numpy(), features)
    return doubts


def any_doubt(doubts: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.logical_or.reduce(list(doubts.values()))


def _outside(audited: AuditedChips | None, rows: pa.Table) -> Doubts:
    if audited is None:
        return {}
    chips = rows["chip"].to_numpy()
    return {
        reasons.FAILED_DURING_THE_AUDIT: np.isin(chips, audited.failed),
        reasons.NEAR_TRAINING: np.isin(chips, audited.near_training),
    }


def _verdict_columns(doubts: Doubts) -> dict[str, Any]:
    is_accepted = ~any_doubt(doubts)
    first_reasons = pa.array(np.argmax(list(doubts.values()), axis=0), mask=is_accepted)
    return {"accepted": is_accepted, "review_reason": pa.array(list(doubts)).take(first_reasons)}


def _with_intervals(table: pa.Table, positions: np.ndarray, rule: Rule, quantity: Quantity, is_own: bool) -> pa.Table:
    if rule.margin is None:
        return table
    calibration = CONFORMAL if rule.head else f"{UNCALIBRATED} value, {CONFORMAL} interval"
    if rule.audited and not is_own:
        calibration = f"{calibration}, {UNAUDITED}"
    rows = table.select(["low", "median", "high"]).take(positions)
    return with_values(table, positions, rule.widened(rows, quantity) | {"calibration": calibration})
