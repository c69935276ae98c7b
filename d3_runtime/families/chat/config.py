"""The settings of a SmolVLM checkpoint. What a file leaves out has the value that transformers gives it."""

from typing import Literal

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field

from d3_runtime.kernels.target import AttentionShape, Shapes


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class TextConfig(_Frozen):
    model_type: Literal["llama"] = "llama"
    vocab_size: int = 32_000
    hidden_size: int = 4_096
    intermediate_size: int = 11_008
    num_hidden_layers: int = 32
    num_attention_heads: int = 32
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    hidden_act: Literal["silu"] = "silu"
    rms_norm_eps: float = 1e-6
    attention_bias: bool = False
    mlp_bias: Literal[False] = False
    max_position_embeddings: int = 2_048
    # Version 5 of transformers saves these under `rope_parameters`.
    rope_theta: float = Field(
        10_000.0, validation_alias=AliasChoices(AliasPath("rope_parameters", "rope_theta"), "rope_theta")
    )
    rope_type: Literal["default"] | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("rope_parameters", "rope_type"), AliasPath("rope_scaling", "rope_type"), "rope_scaling"
        ),
    )

    @property
    def attention(self) -> AttentionShape:
        heads = self.num_attention_heads
        size = self.head_dim or self.hidden_size // heads
        return AttentionShape(heads, self.num_key_value_heads or heads, size, size // 2)


class VisionConfig(_Frozen):
    hidden_size: int = 1_152
    intermediate_size: int = 3_072
    num_hidden_layers: int = 12
    num_attention_heads: int = 16
    num_channels: Literal[3] = 3
    image_size: int = 224
    patch_size: int = 32
    hidden_act: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"
    layer_norm_eps: float = 1e-6

    @property
    def patches_across(self) -> int:
        return self.image_size // self.patch_size

    @property
    def attention(self) -> AttentionShape:
        heads = self.num_attention_heads
        return AttentionShape(heads, heads, self.hidden_size // heads, rotary_pairs=0)


class ChatConfig(_Frozen):
    """config.json"""

    text_config: TextConfig
    vision_config: VisionConfig = VisionConfig()
    scale_factor: int = 2  # A token of the language model is a square of this many patches a side.

    @property
    def tokens_per_image(self) -> int:
        return (self.vision_config.patches_across // self.scale_factor) ** 2

    def shapes(self) -> Shapes:
        text = self.text_config
        return Shapes(text.hidden_size, text.intermediate_size, text.attention, None, self.vision_config.attention)
