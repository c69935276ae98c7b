"""A d3 checkpoint as a decision model."""

import functools
import itertools
import logging
import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.checkpoints.tokens import Vocabulary
from d3_runtime.families.hybrid.config import BackboneConfig, DecisionConfig
from d3_runtime.families.hybrid.network import Network
from d3_runtime.families.hybrid.packing import Pack, Packer
from d3_runtime.families.hybrid.pixels import Patcher
from d3_runtime.families.hybrid.prompt import Prompt, PromptWriter
from d3_runtime.kernels.selection import Kernels, select_kernels
from d3_runtime.local.budget import TokenBudget, Work
from d3_runtime.local.features import EncodedImage, vision_features
from d3_runtime.local.model import LocalModel
from d3_runtime.local.parts import Toolkit
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.answer import Logits
from d3_runtime.protocol.errors import CheckpointError
from d3_runtime.protocol.features import FAST_SIDE
from d3_runtime.protocol.images import ImageReader, Picture
from d3_runtime.protocol.request import Request
from d3_runtime.protocol.stopping import IsWanted, always, while_wanted

log = logging.getLogger(__name__)

# In one forward pass. Past the CPU's, activations outgrow what malloc keeps, and each is paged in anew.
CPU_TOKENS, GPU_TOKENS = 1_024, 16_384
# Each pass computes a request's state anew, so its questions stay together up to this many tokens.
QUESTION_TOKENS = 16_384
# A question that shares the state still copies its keys and values. This many weigh as much as a token's activations.
KEYS_PER_TOKEN = 32


class Readout(NamedTuple):
    """What a pass gives for one prompt, still on the device."""

    logits: Tensor  # of all the codes, before the temperature
    hidden: Tensor
    images: list[EncodedImage]  # the features of the request's own


class HybridModel(LocalModel):
    PARTS: ClassVar = {"text": "language_model.layers", "merger": "visual.merger", "vision": "visual.blocks"}
    OTHER_FILES: ClassVar = {"readout.": "readout.safetensors"}

    def __init__(self, checkpoint: Checkpoint, placement: Placement, image_reader: ImageReader) -> None:
        self.decision = decision = checkpoint.read_settings("decision_config.json", DecisionConfig)
        self.backbone = checkpoint.read_settings("config.json", BackboneConfig)
        if decision.unknown_keys:
            keys = ", ".join(decision.unknown_keys)
            log.warning(
                "decision_config.json of %s has keys that the format does not define: %s.", checkpoint.name, keys
            )
        self.joint_questions = bool(decision.prompt_layout or decision.temperature_by_questions)
        self.image_placements = decision.systemone.image_placements if decision.systemone else ()

        vocabulary = Vocabulary(checkpoint, default_class="Qwen2Tokenizer")
        if [vocabulary.text(code) for code in decision.codes] != [(id_,) for id_ in decision.token_ids]:
            raise CheckpointError(f"the tokenizer of {checkpoint.name} does not give the answer codes their token_ids")
        self.patcher = Patcher.of(checkpoint, self.backbone.vision_config)
        context = self.backbone.text_config.max_position_embeddings
        self.writer = PromptWriter(vocabulary, decision, self.patcher, context)
        self._packer = Packer(self.writer.image_id, decision, self.backbone.text_config)

        super().__init__(checkpoint, placement, image_reader)
        self.name = str(checkpoint.read_json("MODEL_MANIFEST.json", optional=True).get("model_name") or checkpoint.name)

    def wanted_logits(self, requests: Sequence[Request], wanted: Sequence[IsWanted]) -> list[dict[str, Logits] | None]:
        families = []
        work = []
        for request, is_wanted in zip(requests, wanted, strict=True):
            family = while_wanted(is_wanted, functools.partial(self.writer.prompts, request)) or []
            families.append(family)
            work += [self._work(prompt, is_wanted) for prompt in family]

        with self._running():
            readouts = iter(self.budget.run_wanted(work, self._forward))
            finished = {}
            for number, family in enumerate(families):
                own = list(filter(None, itertools.islice(readouts, len(family))))
                if len(own) == len(requests[number].questions):
                    finished[number] = own
            # Only now does the host wait for the device, so it prepares each pass while the one before runs.
            outputs = iter(_on_the_host([readout for own in finished.values() for readout in own]))

        results: list[dict[str, Logits] | None] = [None] * len(requests)
        for number in finished:
            request = requests[number]
            temperature = self._temperature(request)
            logits = {}
            for (name, question), tokens in zip(
                request.questions.items(), _input_tokens(families[number]), strict=True
            ):
                row, features = next(outputs)
                logits[name] = Logits(row[: len(question.keys)] / temperature, tokens, features)
            results[number] = logits
        return results

    def training_logits(self, requests: Sequence[Request]) -> list[dict[str, Tensor]]:
        prompts = [prompt for request in requests for prompt in self.writer.prompts(request)]
        packed = self._packer.pack(prompts, self.device)
        logits, _ = self._read_out(packed, self._encode_afresh(packed.pictures))
        rows = iter(logits)
        return [
            {
                name: next(rows)[: len(each.keys)] / self._temperature(request)
                for name, each in request.questions.items()
            }
            for request in requests
        ]

    def _temperature(self, request: Request) -> float:
        return self.decision.temperature_for(len(request.own_questions))

    def _work(self, prompt: Prompt, is_wanted: IsWanted = always) -> Work[Prompt]:
        if self.decision.state_sees_question:
            return Work(prompt, own=len(prompt), family=prompt.opening, is_wanted=is_wanted)
        shared = len(prompt.opening)
        own = len(prompt) - shared + shared // KEYS_PER_TOKEN
        return Work(prompt, own=own, shared=shared, family=prompt.opening, is_wanted=is_wanted)

    def _forward(self, prompts: Sequence[Prompt]) -> list[Readout]:
        packed = self._packer.pack(prompts, self.device, self.budget.tokens)
        images = self.images.get(packed.pictures)
        logits, hidden = self._read_out(packed, images)
        pooled = {picture: image.without_embedding() for picture, image in zip(packed.pictures, images, strict=True)}
        seen = [[pooled[picture] for picture in prompt.opening.span.pictures] for prompt in prompts]
        return list(map(Readout, logits, hidden, seen))

    def _read_out(self, packed: Pack, images: Sequence[EncodedImage]) -> tuple[Tensor, Tensor]:
        """Each prompt's logits and its last hidden state."""
        hidden = self.network.language_model(packed, [image.embedding for image in images])
        return self.network.readout(hidden).float(), hidden

    def _encode_images(self, pictures: Sequence[Picture]) -> Sequence[EncodedImage]:
        grids = [self.patcher.token_grid(picture) for picture in pictures]
        return self.network.visual(self.patcher.patches(pictures, grids, self.placement), grids)

    def _fast_features(self, pictures: Sequence[Picture]) -> Tensor:
        side = FAST_SIDE // self.patcher.token_side
        grids = [(side, side)] * len(pictures)
        return self.network.visual.early_features(self.patcher.patches(pictures, grids, self.placement), grids)

    def _image_tokens(self, picture: Picture) -> int:
        return math.prod(self.patcher.token_grid(picture))

    def _new_budget(self, placement: Placement) -> TokenBudget:
        return TokenBudget(CPU_TOKENS if placement.on_cpu else GPU_TOKENS, QUESTION_TOKENS)

    def _select_kernels(self, placement: Placement) -> Kernels:
        return select_kernels(placement, self.backbone.shapes(), self._new_budget(placement).tokens)

    def _new_network(self, placement: Placement, kernels: Kernels) -> Network:
        return Network(Toolkit(kernels, placement.dtype), self.backbone, self.decision)

    def _loaded_network(self, placement: Placement) -> Network:
        network = super()._loaded_network(placement)
        assert isinstance(network, Network)
        if not (placement.on_cpu or placement.training):
            network.fuse()
        return network


def _on_the_host(readouts: Sequence[Readout]) -> list[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Each prompt's logits and features."""
    if not readouts:
        return []
    rows = torch.stack([each.logits for each in readouts]).cpu().numpy()
    hidden = torch.stack([each.hidden for each in readouts]).cpu().numpy()
    seen = vision_features([each.images for each in readouts])
    return [(row, features | {"hidden": state}) for row, features, state in zip(rows, seen, hidden, strict=True)]


def _input_tokens(family: Sequence[Prompt]) -> list[int]:
    """A state block counts once, with the first question."""
    counted_once = family[0].opening.state_block or 0
    return [len(family[0]), *(len(prompt) - counted_once for prompt in family[1:])]
