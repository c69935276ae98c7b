"""Asks chips their questions in stages, so that an answer can inform the questions that come after it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from d3_runtime import DecisionModel, Response, top_option
from eojev.sources.chip import Chip
from eojev.tasks.options import spoken_names
from eojev.tasks.questions import Questions, TaskQuestion, stages


def ask_in_stages(model: DecisionModel, chips: Sequence[Chip], *, permutation_average: bool = False) -> list[Response]:
    """One response for each chip. A stage is one call of the model for all of them."""
    plans = [stages(chip.questions) for chip in chips]
    responses = [Response.empty(model.name) for _ in chips]
    for depth in range(max(map(len, plans), default=0)):
        requests, owners = [], []
        for chip, plan, response in zip(chips, plans, responses, strict=True):
            if depth < len(plan):
                own = _requests(chip, plan[depth], response)
                requests += own
                owners += [response] * len(own)
        for whole, part in zip(owners, model.decide(requests, permutation_average=permutation_average), strict=True):
            whole["answers"] |= part["answers"]
            whole["usage"]["input_tokens"] += part["usage"]["input_tokens"]
            whole.features = {**whole.features, **part.features}
    for chip, response in zip(chips, responses, strict=True):
        response["answers"] = {name: response["answers"][name] for name in chip.questions}
    return responses


def state_for(name: str, state: str, questions: Questions, answered: Mapping[str, str]) -> str:
    """`state`, then what was answered to each question that `name` comes after. `answered` holds option keys."""
    lines = [state] if state else []
    for earlier in questions[name].after:
        if earlier in answered:
            question = questions[earlier]
            answer = spoken_names(question)[question.keys.index(answered[earlier])]
            lines.append(f"{question.instructions or earlier} Answer: {answer}.")
    return "\n".join(lines)


def _requests(chip: Chip, stage: Sequence[str], so_far: Response) -> list[dict[str, Any]]:
    """Questions that get the same state share a request."""
    answered = {name: top_option(answer) for name, answer in so_far["answers"].items()}
    by_state: dict[str, dict[str, TaskQuestion]] = defaultdict(dict)
    for name in stage:
        by_state[state_for(name, chip.state, chip.questions, answered)][name] = chip.questions[name]
    return [{"state": state, "images": chip.pictures, "questions": own} for state, own in by_state.items()]
