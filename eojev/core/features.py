"""Says exactly what a vector of features is, so that a head reads only the kind that it learned from."""

from dataclasses import asdict, dataclass

from d3_runtime import FEATURE_TAPS


@dataclass(frozen=True)
class FeatureSpec:
    kind: str  # colour, texture, bands, answers, or one that a model gives: early, last, fast, embedding, hidden
    question: str | None = None  # of hidden and answers
    source: str | None = None  # of bands, where the sources have names
    bands: tuple[str, ...] = ()
    encoder: str | None = None  # the fingerprint of the model that computes it
    layers: tuple[int, ...] = ()
    input_size: int | None = None
    pooling: str | None = None

    @classmethod
    def of_bands(cls, source: str, bands: tuple[str, ...]) -> "FeatureSpec":
        return cls("bands", source=source or None, bands=bands)

    @classmethod
    def of_network(cls, kind: str, encoder: str | None, question: str | None = None) -> "FeatureSpec":
        """Of the features that asking `question` gives, only `hidden` depends on it."""
        return cls(kind, question if kind == "hidden" else None, encoder=encoder, **asdict(FEATURE_TAPS[kind]))

    @classmethod
    def of_answers(cls, question: str, model: str | None = None) -> "FeatureSpec":
        """The probabilities that `model` gives or, without one, those that the head itself gives."""
        return cls("answers", question, encoder=model)

    @property
    def name(self) -> str:
        """What users call it, such as `last` or `bands:s2`. A run has one feature of each name."""
        owner = self.question or self.source
        return f"{self.kind}:{owner}" if owner else self.kind

    @property
    def is_from_a_network(self) -> bool:
        return bool(self.layers)

    @property
    def is_supplied_by_the_head(self) -> bool:
        return self.kind == "answers" and self.encoder is None

    def describe(self) -> str:
        if self.bands:
            return ", ".join(self.bands)
        size = f" at {self.input_size} pixels" if self.input_size else ""
        return f"the {self.pooling} of layers {list(self.layers)}{size}"


COLOUR = FeatureSpec("colour")
TEXTURE = FeatureSpec("texture")

# The kinds that describe a whole picture, best first.
NETWORK_KINDS = ("embedding", "last", "fast", "early")
