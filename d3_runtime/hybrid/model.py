"""A d3 checkpoint as a decision model."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from d3_runtime.checkpoint import Checkpoint
from d3_runtime.errors import CheckpointError
from d3_runtime.hybrid.config import BackboneConfig, DecisionConfig
from d3_runtime.hybrid.network import Network
from d3_runtime.hybrid.packing import pack
from d3_runtime.hybrid.pixels import Patcher
from d3_runtime.hybrid.prompt import Prompt, PromptWriter
from d3_runtime.images import ImageReader, Picture
from d3_runtime.kernels import select_kernels
from d3_runtime.local import LocalModel
from d3_runtime.model import Logits
from d3_runtime.placement import Placement
from d3_runtime.request import Request
from d3_runtime.tokens import Vocabulary


class HybridModel(LocalModel):
    TOKEN_BUDGETS: ClassVar = {"cpu": 2_048, "cuda": 16_384}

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
        lengths = [len(prompt) for prompt in prompts]
        with self._running():
            rows = zip(self.budget.run(prompts, lengths, self._forward), lengths, strict=True)
        return [
            {
                name: Logits(row[: len(question.keys)] / self.decision.temperature, length)
                for (name, question), (row, length) in zip(request.questions.items(), rows, strict=False)
            }
            for request in requests
        ]

    def _forward(self, prompts: Sequence[Prompt]) -> list[np.ndarray]:
        """One pass: the logits of all 255 codes for each prompt."""
        conv_width = self.backbone.text_config.linear_conv_kernel_dim
        packed = pack(prompts, self.writer.image_id, self.causal, conv_width, self.device)
        hidden = self.network.language_model(packed, self.images.embeddings(packed.pictures), self.dtype)
        return list(self.network.readout(hidden.float()).cpu().numpy())

    def _encode_images(self, pictures: Sequence[Picture]) -> Sequence[Tensor]:
        grids = [self.patcher.token_grid(picture) for picture in pictures]
        return self.network.visual(self.patcher.patches(pictures, self.placement), grids)

    def _load_weights(self, placement: Placement) -> None:
        kernels = select_kernels(placement, self.backbone.head_shapes())
        self.network = Network(kernels, self.backbone, self.causal).load(self.checkpoint, placement)
