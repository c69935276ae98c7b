"""The arithmetic that a model computes in. Two arithmetics give probabilities that differ by a few hundredths."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Arithmetic:
    dtype: str  # of the matrix products: float32, bfloat16 or float16
    quantize: str | None = None  # of the language model's weights: int8

    def __str__(self) -> str:
        return f"{self.dtype} with {self.quantize} weights" if self.quantize else self.dtype
