"""Asks chips their questions in stages, so that an answer can inform the questions that come after it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count

from d3_runtime import DecisionModel, Response, top_option
from eojev.chip import Chip
from eojev.options import option_names
from eojev.questions import Questions, TaskQuestion, stages


def ask_in_stages(model: DecisionModel, chips: Sequence[Chip], *, permutation_average: bool = False) -> list[Response]:
    """One response for each chip. A stage is one call of the model for all of them."""
    plans = [stages(chip.questions) for chip in chips]
    responses = [Response(model=model.name, answers={}, usage={"input_tokens": 0, "output_tokens": 0}) for _ in chips]
    for depth in count():
        requests, owners = [], []
        for chip, plan, response in zip(chips, plans, responses, strict=True):
            answered = {name: top_option(answer) for name, answer in response["answers"].items()}
            by_state: dict[str, dict[str, TaskQuestion]] = defaultdict(dict)
            for name in plan[depth] if depth < len(plan) else ():
                by_state[state_for(name, chip.state, chip.questions, answered)][name] = chip.questions[name]
            requests += [{"state": state, "images": chip.images, "questions": each} for state, each in by_state.items()]
            owners += [response] * len(by_state)
        if not requests:
            break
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
    for earlier in (each for each in questions[name].after if each in answered):
        question = questions[earlier]
        texts = ["no", "yes"] if question.type == "noul" else option_names(question)
        lines.append(f"{question.instructions or earlier} Answer: {texts[question.keys.index(answered[earlier])]}.")
    return "\n".join(lines)
