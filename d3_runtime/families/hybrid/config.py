"""The settings of a d3 checkpoint. A value that would change the answers is either honoured or refused by name."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from d3_runtime.kernels import HeadShapes


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class DecisionConfig(_Frozen):
    """decision_config.json"""

    format_version: Literal[1]
    format_id: Literal["d3-code-readout-v1"] = "d3-code-readout-v1"
    prompt: Literal["d3"]
    attention_mode: Literal["causal", "noncausal_full_attention"] = "causal"
    pooling: Literal["last"] = "last"
    codes: Annotated[list[str], Field(min_length=255, max_length=255)]
    token_ids: Annotated[list[int], Field(min_length=255, max_length=255)]
    temperature: PositiveFloat = 1.0
    max_length: PositiveInt | None = None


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


class BackboneConfig(_Frozen):
    """config.json"""

    text_config: TextConfig
    vision_config: VisionConfig
    quantization_config: Literal[None] = None

    def head_shapes(self) -> HeadShapes:
        text, vision = self.text_config, self.vision_config
        return HeadShapes(
            attention=(
                (text.num_attention_heads, text.num_key_value_heads, text.head_dim),
                (vision.num_heads, vision.num_heads, vision.hidden_size // vision.num_heads),
            ),
            delta=(
                text.linear_num_key_heads,
                text.linear_num_value_heads,
                text.linear_key_head_dim,
                text.linear_value_head_dim,
            ),
        )
