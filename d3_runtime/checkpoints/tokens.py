"""Text to token ids, such that a user's text can never become a control token."""

import functools

from tokenizers import Encoding, Tokenizer

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.checkpoints.tokenizer import read_tokenizer
from d3_runtime.protocol.errors import CheckpointError, RequestError

# No vocabulary has longer tokens, so text past a limit times this is refused without tokenizing it.
_LONGEST_TOKEN = 128
_LONGEST_REMEMBERED_TEXT = 16_384  # in characters


class Vocabulary:
    """A checkpoint's tokenizer, split in two: `control` for our own markers and `text` for everything else."""

    def __init__(self, checkpoint: Checkpoint, default_class: str) -> None:
        loaded = read_tokenizer(checkpoint, default_class)
        self._name = checkpoint.name
        self._control_ids = {token.content: id_ for id_, token in loaded.get_added_tokens_decoder().items()}
        # The same tokenizer without its added tokens. `split_special_tokens` would miss those not marked special.
        self._plain = Tokenizer(loaded.model)
        for stage in ("normalizer", "pre_tokenizer"):
            if (step := getattr(loaded, stage)) is not None:
                setattr(self._plain, stage, step)
        # Every chip of a scene asks the same questions.
        self._remembered_ids = functools.lru_cache(maxsize=512)(self._ids)

    def text(self, text: str) -> tuple[int, ...]:
        """Long texts are not remembered, or a server would keep gigabytes of them."""
        return self._remembered_ids(text) if len(text) <= _LONGEST_REMEMBERED_TEXT else self._ids(text)

    def control(self, token: str) -> int:
        if token not in self._control_ids:
            raise CheckpointError(f"the tokenizer of {self._name} has no {token} token")
        return self._control_ids[token]

    def tokens_past(self, text: str, position: int) -> int:
        """How many tokens of `text` end after its first `position` characters."""
        return sum(end > position for _, end in self._encode(text).offsets)

    def _ids(self, text: str) -> tuple[int, ...]:
        """Of one whole run of text: tokens can span the fields inside it."""
        return tuple(self._encode(text).ids)

    def _encode(self, text: str) -> Encoding:
        return self._plain.encode(text, add_special_tokens=False)


def check_characters(text: str, limit: int) -> None:
    if len(text) > limit * _LONGEST_TOKEN:
        raise RequestError(f"a prompt of {len(text):,} characters is past the limit of {limit:,} tokens")


def check_tokens(tokens: int, limit: int, question: str, other_way: str = "") -> None:
    if tokens > limit:
        name = question.encode(errors="ignore").decode()
        raise RequestError(
            f"question {name!r}: the prompt has {tokens:,} tokens and the limit is {limit:,}; "
            f"shorten the state or the options, or send fewer or smaller images{other_way}"
        )
