"""The last step: a person settles the chips that the policy did not accept."""

from collections.abc import Iterator

import numpy as np

from eojev.labelling.cards import Json
from eojev.labels.columns import UNCERTAIN_DRAW
from eojev.overlays.policy import Policy
from eojev.overlays.statements import guarantee, percent
from eojev.overlays.view import RunView, with_policy
from eojev.results.handle import Results
from eojev.workbench.answers import Answers
from eojev.workbench.auditing import frozen_view
from eojev.workbench.stage import Proposal, Stage, Work


class Finishing(Stage):
    """With no audit here yet, the policy is the one that the run came with."""

    def __init__(self, work: Work, audited: Results | None = None) -> None:
        """An audit that has just stopped hands on its view, so that the head need not answer the whole run again."""
        super().__init__(work)
        self._audited = audited
        self._answers = None if work.ledger.audits else work.own
        self._verdicts: dict[str, Json] = {}

    @property
    def answers(self) -> Answers | None:
        return self._answers

    def catch_up(self) -> None:
        if self._answers is None:
            self._answers = Answers(with_policy(self._frozen_view(), Policy.load(self.work.audit_files().policy)))
            self._audited = None  # Its table would take memory to no purpose.
        if not self._verdicts:
            view, own_head = self._answers.view, self.work.run.head
            differs = own_head is not None and own_head.fingerprint != (view.head and view.head.fingerprint)
            remark = {"runHadAnotherHead": differs}
            self._verdicts = {name: _verdict(view, name) | remark for name in self.work.questions}

    def proposals(self, question: str) -> Iterator[Proposal]:
        if self._answers is None or not self._answers.view.is_judged(question):
            return
        answers = self._answers[question]
        for chip in map(int, answers.doubtful_first):
            if answers.is_accepted[chip]:
                return
            if self.ledger.label_of(chip, question) is None:
                yield Proposal(chip, question, UNCERTAIN_DRAW)

    def progress(self, question: str) -> Json:
        verdict = self._verdicts.get(question)
        if self._answers is None or verdict is None or not self._answers.view.is_judged(question):
            return {"verdict": verdict}
        answers = self._answers[question]
        not_accepted = answers.is_usable & ~answers.is_accepted
        labelled = self.ledger.labelled_chips(question)
        counts = {"accepted": answers.is_accepted, "notAccepted": not_accepted, "settled": not_accepted[labelled]}
        return {"verdict": verdict} | {name: int(np.count_nonzero(marks)) for name, marks in counts.items()}

    def _frozen_view(self) -> Results:
        # The run as it was opened has its own labels laid over it, and only the ledger's count here.
        if self._audited is None or self._audited is self.work.run:
            return frozen_view(self.work)
        return self._audited


def _verdict(view: RunView, question: str) -> Json:
    """`promise` is None unless these very answers are certified."""
    policy = view.policy
    if policy is None or question not in policy.rules:
        return {"promise": None, "text": "No policy covers this question."}
    text = f"{question}: {policy.describe(question)}"
    if not policy.rules[question].certified or policy.max_error is None or policy.confidence is None:
        return {"promise": None, "text": text}
    if not policy.is_audited(question, view.table, view.manifest):
        return {"promise": None, "text": f"Not certified: {policy.promise(question, view.table, view.manifest)}."}
    if view.questions[question].number:
        promise = f"on average, at most {percent(policy.max_error)} of the intervals miss"
    else:
        promise = guarantee(policy.max_error, policy.confidence)
    return {"promise": promise, "text": text}
