"""The run, its chips and the state of the work, as the page's script reads them."""

from collections import Counter

import numpy as np
from matplotlib import colormaps

from eojev.export.colours import NUMBER_COLOURS, option_colours
from eojev.labelling.asks import answer_json, question_json
from eojev.labelling.cards import Json
from eojev.labels.columns import CANT_TELL, RANDOM_DRAW
from eojev.workbench.answers import FOR_AN_ANALYST, RAMP_STEPS, Answers
from eojev.workbench.bench import Bench
from eojev.workbench.layers import AT_AN_EDGE

DOUBT_COLOURS = "cividis"  # It reads the same to the colour-blind.


def describe_run(bench: Bench) -> Json:
    work, run = bench.work, bench.work.run
    questions = []
    for name in work.questions:
        question = run.questions[name]
        colours = _ramp(NUMBER_COLOURS) if question.number else option_colours(question).tolist()
        has_own_answers = bool(work.own[name].is_answered.any())
        questions.append(question_json(name, question) | {"colours": colours, "hasOwnAnswers": has_own_answers})
    return {
        "id": work.ledger.id,
        "title": run.title,
        "questions": questions,
        "cantTell": CANT_TELL,
        "doubtColours": _ramp(DOUBT_COLOURS),
        "codes": {"forAnAnalyst": FOR_AN_ANALYST, "atAnEdge": AT_AN_EDGE},
        "canBeTaught": not run.manifest.has_fixed_overlays,
    }


def describe_status(bench: Bench, question: str) -> Json:
    ledger = bench.ledger
    with ledger.lock:
        # Before all else, so that a page which is told that the worker is idle has its last results.
        status: Json = {"isBusy": bench.worker.is_busy, "problem": bench.worker.problem}
        status["progress"] = {name: bench.stage.progress(name) for name in _reported(bench, question)}
        answers, labels = bench.visible_answers(), ledger.labels_of(question)
        return status | {
            "question": question,
            "step": ledger.step,
            "labelsVersion": ledger.version,
            "answersVersion": answers and answers.version,
            "usesHead": ledger.uses_head,
            "target": ledger.target.model_dump(),
            "audits": ledger.audits,
            "isResumed": ledger.is_resumed,
            "isVoid": ledger.voids > 0 and ledger.step == "teach",
            "labels": len(labels),
            "audited": sum(each.draw == RANDOM_DRAW for each in labels.values()),
            "taught": list(Counter(each.label for each in labels.values() if each.draw != RANDOM_DRAW).items()),
            "layers": answers and _describe_layers(answers, question),
        }


def describe_ask(bench: Bench, chip: int, question: str) -> Json | None:
    """None if the chip has no picture, or was not asked that."""
    answers = bench.visible_answers()
    row = (answers or bench.work.own)[question].usable_row(chip)
    if row is None:
        return None
    label = bench.ledger.label_of(chip, question)
    return {
        "chip": chip,
        "id": row["id"],
        "question": question,
        "label": label and label.label,
        "isAudited": bench.ledger.is_audited(chip, question),
        "answer": answers and answer_json(row),
        "reason": row["review_reason"] if answers and bench.ledger.step == "finish" else None,
    }


def _reported(bench: Bench, question: str) -> list[str]:
    """An audit is of all questions at once, and so is its certificate."""
    return [question] if bench.ledger.step == "teach" else list(bench.work.questions)


def _describe_layers(answers: Answers, question: str) -> Json | None:
    own = answers[question]
    if not own.is_answered.any():
        return None
    is_a_number = answers.view.questions[question].number is not None
    return {
        "valueLimits": own.value_limits if is_a_number else None,
        "doubtLimits": own.doubt_limits,
        "isJudged": answers.view.is_judged(question),
    }


def _ramp(name: str) -> list[list[int]]:
    return colormaps[name](np.linspace(0, 1, RAMP_STEPS), bytes=True)[:, :3].tolist()
