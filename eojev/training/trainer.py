"""One optimiser step, and validation. With several processes, each takes a share of the questions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from d3_runtime import DecisionError, chunks_under, distribution
from eojev.chain import ask_in_stages
from eojev.progress import progress
from eojev.questions import with_earlier
from eojev.training.dataset import Labelled
from eojev.training.examples import QUESTION, Example
from eojev.training.lora import Adapters
from eojev.training.recipe import GRADIENT_NORM, VISION_RATE, Recipe, rate_factor
from eojev.training.targets import loss_of, target_for

MOST_PIXELS_IN_A_PASS = 2_000_000


class Trainer:
    def __init__(self, model: Any, recipe: Recipe, steps: int, accelerator: Accelerator) -> None:
        self.model, self._recipe, self._steps, self._accelerator = model.for_training(), recipe, steps, accelerator
        self.adapters = Adapters(model, recipe.ranks, recipe.seed)
        groups = [
            {"params": own, "share": VISION_RATE if part == "vision" else 1}
            for part, own in self.adapters.by_part.items()
        ]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=0, foreach=True)

    def step(self, step: int, examples: Sequence[Example]) -> float:
        """Returns the mean loss over the whole batch."""
        parameters = list(self.adapters.parameters.values())
        total = torch.zeros(1, device=self.model.device)
        for some in chunks_under(MOST_PIXELS_IN_A_PASS, examples, Example.pixels, self.model.batch_size):
            targets = self._targets(some)
            logits = self.model.training_logits([example.request for example in some])
            losses = [
                loss_of(own[QUESTION], target, each.ordered)
                for own, target, each in zip(logits, targets, some, strict=True)
            ]
            loss = torch.stack(losses).sum() / self._recipe.batch_size
            if loss.requires_grad:  # not so for questions with no image, when only the vision tower learns
                loss.backward()
            total += loss.detach()
        # One flat sum, where DDP would wait for gradients that a batch with no image never makes.
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        summed = self._accelerator.reduce(torch.cat([total, *(each.flatten() for each in gradients)]), "sum")
        for parameter, gradient in zip(
            parameters, summed[1:].split([each.numel() for each in parameters]), strict=True
        ):
            parameter.grad = gradient.view_as(parameter)
        if not torch.nn.utils.clip_grad_norm_(parameters, GRADIENT_NORM).isfinite():
            raise DecisionError(
                f"the gradients of step {step + 1} are not finite; use bfloat16 or float32, or a lower rate"
            )
        for group in self._optimiser.param_groups:
            group["lr"] = self._recipe.learning_rate * group["share"] * rate_factor(step, self._steps)
        self._optimiser.step()
        self._optimiser.zero_grad()
        return float(summed[0])

    def validate(self, validation: Labelled) -> dict[str, float]:
        """As `eojev run` would ask: through `decide`, in stages, with nothing flipped or shuffled."""
        self.model.forget()
        accelerator, size = self._accelerator, self.model.batch_size
        own = validation.chips()[accelerator.process_index :: accelerator.num_processes]
        right = loss = 0.0
        for start in progress(
            range(0, len(own), size), "Validating", delay=5, leave=False, disable=not accelerator.is_main_process
        ):
            chips = [validation.read(int(index)) for index in own[start : start + size]]
            chips = [replace(chip, questions=with_earlier(chip.questions, chip.labels)) for chip in chips]
            for chip, response in zip(chips, ask_in_stages(self.model, chips), strict=True):
                for name, label in chip.labels.items():
                    probabilities = np.array(list(distribution(response["answers"][name]).values()))
                    true = target_for(chip.questions[name], label).argmax()
                    right += probabilities.argmax() == true
                    loss -= math.log(max(probabilities[true], 1e-15))
        right, loss = accelerator.reduce(
            torch.tensor([right, loss], dtype=torch.float64, device=self.model.device), "sum"
        ).tolist()
        return {"questions": len(validation), "accuracy": right / len(validation), "log_loss": loss / len(validation)}

    def state(self) -> dict[str, torch.Tensor]:
        named = self.adapters.parameters.items()
        moments = {f"{name}:{key}": value for name, own in named for key, value in self._optimiser.state[own].items()}
        return {name: tensor.detach().cpu().contiguous() for name, tensor in (*named, *moments.items())}

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for name, parameter in self.adapters.parameters.items():
            parameter.data.copy_(state[name])
            moments = {key: state[f"{name}:{key}"].to(parameter.device, copy=True) for key in ("exp_avg", "exp_avg_sq")}
            self._optimiser.state[parameter] = {"step": state[f"{name}:step"].clone(), **moments}

    def _targets(self, examples: Sequence[Example]) -> list[torch.Tensor]:
        base: Iterator[Any] = iter(())
        if replayed := [example.request for example in examples if example.target is None]:
            with torch.no_grad(), self.adapters.switched_off():
                base = iter(self.model.training_logits(replayed))
        return [
            next(base)[QUESTION].float().softmax(-1)
            if each.target is None
            else torch.tensor(each.target, dtype=torch.float32, device=self.model.device)
            for each in examples
        ]
