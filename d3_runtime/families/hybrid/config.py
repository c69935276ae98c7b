"""The settings of a d3 checkpoint. A value that would change the answers is either honoured or refused by name."""

import bisect
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from d3_runtime.kernels.target import AttentionShape, DeltaShape, Shapes

Temperature = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]
Count = Annotated[int, Field(gt=0, strict=True)]
# What a decision_config.json may say about where the checkpoint came from.
DESCRIPTIVE_KEYS = ("base_model", "revision", "provenance")


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class TemperatureTable(_Frozen):
    model_config = ConfigDict(extra="forbid")

    max_questions: list[Count]
    temperature: list[Temperature]  # one for each count, and one for all larger requests

    @model_validator(mode="after")
    def _is_well_formed(self) -> Self:
        if any(low >= high for low, high in pairwise(self.max_questions)):
            raise ValueError("max_questions must rise")
        if len(self.temperature) != len(self.max_questions) + 1:
            raise ValueError("there must be one more temperature than max_questions has counts")
        return self


class SystemOneSettings(_Frozen):
    """Its other keys are for box questions, which a request is refused for."""

    image_placements: tuple[str, ...] = ()


class DecisionConfig(_Frozen):
    """decision_config.json"""

    model_config = ConfigDict(extra="allow")

    format_version: Literal[1]
    format_id: Literal["d3-code-readout-v1"] = "d3-code-readout-v1"
    prompt: Literal["d3"] = "d3"
    prompt_layout: Literal["header-v1"] | None = None
    attention_mode: Literal["causal", "noncausal_full_attention", "prefix_bidir"] = "causal"
    pooling: Literal["last"] = "last"
    codes: Annotated[list[str], Field(min_length=255, max_length=255)]
    token_ids: Annotated[list[int], Field(min_length=255, max_length=255)]
    temperature: Temperature = 1.0
    temperature_by_questions: TemperatureTable | None = None
    max_length: PositiveInt | None = None
    validated_length: PositiveInt | None = None
    readout_dtype: Literal["float32", "bfloat16"] = "float32"
    systemone: SystemOneSettings | None = None

    @property
    def unknown_keys(self) -> list[str]:
        return [key for key in self.model_extra or () if key not in DESCRIPTIVE_KEYS]

    @property
    def state_sees_question(self) -> bool:
        return self.attention_mode == "noncausal_full_attention"

    @property
    def token_limit(self) -> int | None:
        return min(filter(None, (self.max_length, self.validated_length)), default=None)

    def temperature_for(self, questions: int) -> float:
        """Of a request with that many questions."""
        table = self.temperature_by_questions
        if table is None:
            return self.temperature
        return table.temperature[bisect.bisect_left(table.max_questions, questions)]


class PixelConfig(_Frozen):
    """The image processor's settings. Its limits on size are not among them, since the format fixes those."""

    image_mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    image_std: tuple[float, float, float] = (0.5, 0.5, 0.5)
    rescale_factor: float = 1 / 255
    resample: Literal[3] = 3  # bicubic
    do_resize: Literal[True] = True
    do_rescale: Literal[True] = True
    do_normalize: Literal[True] = True


class RopeConfig(_Frozen):
    rope_type: Literal["default"] = "default"
    rope_theta: float
    partial_rotary_factor: float = 0.25
    mrope_section: tuple[int, int, int] = (11, 11, 10)
    mrope_interleaved: Literal[True] = True


class TextConfig(_Frozen):
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    hidden_act: Literal["silu"] = "silu"
    rms_norm_eps: float
    layer_types: list[Literal["linear_attention", "full_attention"]]
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    attention_bias: bool = False
    rope_parameters: RopeConfig
    linear_num_key_heads: int
    linear_num_value_heads: int
    linear_key_head_dim: int
    linear_value_head_dim: int
    linear_conv_kernel_dim: int
    max_position_embeddings: int = 262_144

    @property
    def attention(self) -> AttentionShape:
        pairs = int(self.head_dim * self.rope_parameters.partial_rotary_factor) // 2
        return AttentionShape(self.num_attention_heads, self.num_key_value_heads, self.head_dim, pairs)

    @property
    def delta(self) -> DeltaShape:
        return DeltaShape(
            key_heads=self.linear_num_key_heads,
            heads=self.linear_num_value_heads,
            key_size=self.linear_key_head_dim,
            size=self.linear_value_head_dim,
            taps=self.linear_conv_kernel_dim,
        )


class VisionRopeConfig(_Frozen):
    rope_theta: float = 10_000.0


class VisionConfig(_Frozen):
    depth: int
    hidden_size: int
    intermediate_size: int
    out_hidden_size: int
    num_heads: int
    hidden_act: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"
    in_channels: Literal[3] = 3
    patch_size: int
    temporal_patch_size: int
    spatial_merge_size: int
    num_position_embeddings: int
    rope_parameters: VisionRopeConfig = VisionRopeConfig()

    @property
    def attention(self) -> AttentionShape:
        size = self.hidden_size // self.num_heads
        return AttentionShape(self.num_heads, self.num_heads, size, size // 2)


class BackboneConfig(_Frozen):
    """config.json"""

    text_config: TextConfig
    vision_config: VisionConfig

    def shapes(self) -> Shapes:
        text = self.text_config
        return Shapes(
            text.hidden_size, text.intermediate_size, text.attention, text.delta, self.vision_config.attention
        )
