"""A d3 checkpoint as a decision model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.checkpoints.tokens import Vocabulary
from d3_runtime.families.hybrid.config import BackboneConfig, DecisionConfig
from d3_runtime.families.hybrid.network import Network
from d3_runtime.families.hybrid.packing import Pack, pack
from d3_runtime.families.hybrid.pixels import Patcher
from d3_runtime.families.hybrid.prompt import Prompt, PromptWriter
from d3_runtime.kernels import select_kernels
from d3_runtime.local.features import FAST_SIDE, EncodedImage, vision_features
from d3_runtime.local.model import LocalModel
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.errors import CheckpointError
from d3_runtime.protocol.images import ImageReader, Picture
from d3_runtime.protocol.interfaces import Logits
from d3_runtime.protocol.request import Request


class HybridModel(LocalModel):
    TOKEN_BUDGETS: ClassVar = {"cpu": 2_048, "cuda": 16_384}
    PARTS: ClassVar = {"text": "language_model.layers", "merger": "visual.merger", "vision": "visual.blocks"}

    def __init__(self, checkpoint: Checkpoint, placement: Placement, image_reader: ImageReader) -> None:
        self.decision = checkpoint.read_settings("decision_config.json", DecisionConfig)
        self.backbone = checkpoint.read_settings("config.json", BackboneConfig)
        self.causal = self.decision.attention_mode == "causal"
        vocabulary = Vocabulary(checkpoint, self.decision.max_length)
        if [vocabulary.text(code) for code in self.decision.codes] != [(id_,) for id_ in self.decision.token_ids]:
            raise CheckpointError(f"the tokenizer of {checkpoint.name} does not give the answer codes their token_ids")
        self.patcher = Patcher.of(checkpoint, self.backbone.vision_config)
        self.writer = PromptWriter(vocabulary, self.decision.codes, self.patcher)
        name = checkpoint.read_json("MODEL_MANIFEST.json", optional=True).get("model_name") or checkpoint.name
        super().__init__(str(name), checkpoint, placement, image_reader)

    def logits(self, requests: Sequence[Request]) -> list[dict[str, Logits]]:
        prompts = [prompt for request in requests for prompt in self.writer.prompts(request)]
        with self._running():
            if not (on_device := self.budget.run(prompts, list(map(len, prompts)), self._forward)):
                return []
            # Only now does the host wait for the device, so it prepares each pass while the one before runs.
            rows, states, images = zip(*on_device, strict=True)
            values, hidden = (torch.stack(each).cpu().numpy() for each in (rows, states))
            seen = vision_features(images)
        results = (
            Logits(row, len(prompt), features | {"hidden": state})
            for prompt, row, features, state in zip(prompts, values, seen, hidden, strict=True)
        )
        return [
            {
                name: replace(logits, values=logits.values[: len(question.keys)])
                for (name, question), logits in zip(request.questions.items(), results, strict=False)
            }
            for request in requests
        ]

    def training_logits(self, requests: Sequence[Request]) -> list[dict[str, Tensor]]:
        packed = self.pack([prompt for request in requests for prompt in self.writer.prompts(request)])
        rows = iter(self._read_out(packed, self._encode_afresh(packed.pictures))[0])
        return [
            {name: next(rows)[: len(each.keys)] for name, each in request.questions.items()} for request in requests
        ]

    def pack(self, prompts: Sequence[Prompt]) -> Pack:
        conv_width = self.backbone.text_config.linear_conv_kernel_dim
        return pack(prompts, self.writer.image_id, self.causal, conv_width, self.device)

    def _forward(self, prompts: Sequence[Prompt]) -> list[tuple[Tensor, Tensor, list[EncodedImage]]]:
        """One pass. For each prompt: the logits of all 255 codes, the last hidden state and its images' features."""
        packed = self.pack(prompts)
        images = self.images.get(packed.pictures)
        pooled = {picture: image.without_embedding() for picture, image in zip(packed.pictures, images, strict=True)}
        seen = [[pooled[picture] for picture in prompt.opening.pictures] for prompt in prompts]
        return list(zip(*self._read_out(packed, images), seen, strict=True))

    def _read_out(self, packed: Pack, images: Sequence[EncodedImage]) -> tuple[Tensor, Tensor]:
        """Each prompt's logits and its last hidden state."""
        hidden = self.network.language_model(packed, [image.embedding for image in images], self.dtype).float()
        return self.network.readout(hidden) / self.decision.temperature, hidden

    def _encode_images(self, pictures: Sequence[Picture]) -> Sequence[EncodedImage]:
        grids = [self.patcher.token_grid(picture) for picture in pictures]
        return self.network.visual(self.patcher.patches(pictures, grids, self.placement), grids)

    def _fast_features(self, pictures: Sequence[Picture]) -> Tensor:
        grids = [(FAST_SIDE // self.patcher.token_side, FAST_SIDE // self.patcher.token_side)] * len(pictures)
        return self.network.visual.early_features(self.patcher.patches(pictures, grids, self.placement), grids)

    def _image_tokens(self, picture: Picture) -> int:
        return math.prod(self.patcher.token_grid(picture))

    def _load_weights(self, placement: Placement) -> None:
        kernels = select_kernels(placement, self.backbone.head_shapes())
        self.network = Network(kernels, self.backbone, self.causal).load(self.checkpoint, placement)
