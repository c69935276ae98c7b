"""One optimiser step, and validation. With several processes, each takes a share of the questions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from d3_runtime import DecisionError, chunks_under, distribution
from eojev.asking.chain import ask_in_stages
from eojev.core.progress import progress
from eojev.tasks.questions import with_earlier
from eojev.training.examples import QUESTION, Example
from eojev.training.labelled import LabelledChips
from eojev.training.lora import Adapters
from eojev.training.recipe import GRADIENT_NORM, VISION_RATE, Recipe, rate_factor
from eojev.training.targets import loss_of, option_of_label

MOST_PIXELS_IN_A_PASS = 2_000_000


class Trainer:
    def __init__(self, model: Any, recipe: Recipe, steps: int, accelerator: Accelerator) -> None:
        """`model` is a `DecisionModel` that is also `Trainable`."""
        self.model = model.for_training()
        self._recipe = recipe
        self._steps = steps
        self._accelerator = accelerator
        self.adapters = Adapters(model, recipe.ranks, recipe.seed)
        groups = [
            {"params": own, "share": VISION_RATE if part == "vision" else 1}
            for part, own in self.adapters.by_part.items()
        ]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=0, foreach=True)

    def step(self, step: int, examples: Sequence[Example]) -> float:
        """Returns the mean loss over the whole batch."""
        parameters = list(self.adapters.parameters.values())
        mean_loss = self._sum_over_processes(self._backward(examples), parameters)
        if not torch.nn.utils.clip_grad_norm_(parameters, GRADIENT_NORM).isfinite():
            raise DecisionError(
                f"the gradients of step {step + 1} are not finite; use bfloat16 or float32, or a lower rate"
            )
        for group in self._optimiser.param_groups:
            group["lr"] = self._recipe.learning_rate * group["share"] * rate_factor(step, self._steps)
        self._optimiser.step()
        self._optimiser.zero_grad()
        return mean_loss

    def validate(self, validation: LabelledChips) -> dict[str, float]:
        """As `eojev run` would ask: through `decide`, in stages, with nothing flipped or shuffled."""
        self.model.forget()
        accelerator, size = self._accelerator, self.model.batch_size
        own = validation.chips()[accelerator.process_index :: accelerator.num_processes]
        starts = range(0, len(own), size)
        right = loss = 0.0
        for start in progress(starts, "Validating", delay=5, leave=False, disable=not accelerator.is_main_process):
            chips = [validation.read(int(index)) for index in own[start : start + size]]
            chips = [replace(chip, questions=with_earlier(chip.questions, chip.labels)) for chip in chips]
            for chip, response in zip(chips, ask_in_stages(self.model, chips), strict=True):
                for name, label in chip.labels.items():
                    probabilities = np.array(list(distribution(response["answers"][name]).values()))
                    true = option_of_label(chip.questions[name], label)
                    right += probabilities.argmax() == true
                    loss -= math.log(max(probabilities[true], 1e-15))
        own_sums = torch.tensor([right, loss], dtype=torch.float64, device=self.model.device)
        right, loss = accelerator.reduce(own_sums, "sum").tolist()
        return {"questions": len(validation), "accuracy": right / len(validation), "log_loss": loss / len(validation)}

    def state(self) -> dict[str, torch.Tensor]:
        tensors: dict[str, torch.Tensor] = dict(self.adapters.parameters)
        for name, parameter in self.adapters.parameters.items():
            tensors |= {f"{name}:{key}": moment for key, moment in self._optimiser.state[parameter].items()}
        return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for name, parameter in self.adapters.parameters.items():
            parameter.data.copy_(state[name])
            moments = {key: state[f"{name}:{key}"].to(parameter.device, copy=True) for key in ("exp_avg", "exp_avg_sq")}
            self._optimiser.state[parameter] = {"step": state[f"{name}:step"].clone(), **moments}

    def _backward(self, examples: Sequence[Example]) -> torch.Tensor:
        """Adds up the gradients of this process's examples, and returns their share of the batch's mean loss."""
        total = torch.zeros(1, device=self.model.device)
        for some in chunks_under(MOST_PIXELS_IN_A_PASS, examples, Example.pixel_count, self.model.batch_size):
            targets = self._targets(some)
            logits = self.model.training_logits([example.request for example in some])
            losses = [
                loss_of(own[QUESTION], target, example.ordered)
                for own, target, example in zip(logits, targets, some, strict=True)
            ]
            loss = torch.stack(losses).sum() / self._recipe.batch_size
            if loss.requires_grad:  # not so for questions with no image, when only the vision tower learns
                loss.backward()
            total += loss.detach()
        return total

    def _sum_over_processes(self, loss: torch.Tensor, parameters: Sequence[torch.nn.Parameter]) -> float:
        """One flat sum, where DDP would wait for gradients that a batch with no image never makes."""
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        flat = torch.cat([loss, *(gradient.flatten() for gradient in gradients)])
        summed = self._accelerator.reduce(flat, "sum")
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, gradient in zip(parameters, summed[1:].split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)
        return float(summed[0])

    def _targets(self, examples: Sequence[Example]) -> list[torch.Tensor]:
        replayed = [example.request for example in examples if example.target is None]
        with torch.no_grad(), self.adapters.switched_off():
            base_logits = iter(self.model.training_logits(replayed) if replayed else ())
        targets = []
        for example in examples:
            if example.target is None:
                targets.append(next(base_logits)[QUESTION].float().softmax(-1))
            else:
                targets.append(torch.tensor(example.target, dtype=torch.float32, device=self.model.device))
        return targets
