"""Puts the workbench's head, policy and labels into the run, where the commands see them."""

from pathlib import Path

import pyarrow as pa

from eojev.core.digests import short_digest
from eojev.overlays.view import overlay
from eojev.results.handle import Results
from eojev.workbench.bench import Bench
from eojev.workbench.ledger import table_of


def store_in_the_run(bench: Bench) -> list[str]:
    """Returns the copies that it kept of a head or a policy that it replaced."""
    from eojev.jobs.applying import update  # Its maps need matplotlib's slow parts.

    view = bench.settled_view()
    labels = table_of(bench.ledger.labels())
    kept: list[Path] = []

    def changed(before: Results) -> Results:
        kept.extend(_keep_what_is_replaced(before, view, bench.work.folder))
        # Not merged, since a label that was ever drawn at random would stay so, also that of a void audit.
        others = before.labels.join(labels, ["chip", "question"], join_type="left anti")
        return overlay(before, view.head, view.policy, pa.concat_tables([others, labels]))

    update(view, changed)
    bench.mark_stored()
    return list(map(str, kept))


def _keep_what_is_replaced(before: Results, after: Results, folder: Path) -> list[Path]:
    """The run's copy may be the only one."""
    kept = []
    if before.head and before.head.fingerprint != (after.head and after.head.fingerprint):
        kept.append(folder / f"replaced-head-{before.head.fingerprint}.safetensors")
        before.head.save(kept[-1])
    if before.policy and before.policy != after.policy:
        kept.append(folder / f"replaced-policy-{short_digest(before.policy.model_dump_json())}.json")
        before.policy.save(kept[-1])
    return kept
