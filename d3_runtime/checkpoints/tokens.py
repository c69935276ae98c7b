"""Text to token ids, such that a user's text can never become a control token."""

import functools

from tokenizers import Tokenizer

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.protocol.errors import CheckpointError, RequestError

MAX_PROMPT_TOKENS = 32_768
# No vocabulary has longer tokens, so text past `limit` times this is refused without tokenizing it.
_LONGEST_TOKEN = 128


class Vocabulary:
    """A checkpoint's tokenizer, split in two: `control` for our own markers and `text` for everything else."""

    def __init__(self, checkpoint: Checkpoint, limit: int | None) -> None:
        from transformers import AutoTokenizer

        if not (checkpoint.folder / "vocab.json").exists():
            checkpoint.path("tokenizer.json")
        try:
            loaded = AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
        except Exception as error:  # The Rust tokenizer raises bare Exceptions.
            raise CheckpointError(f"cannot read the tokenizer of {checkpoint.name}: {error}") from error
        self.limit = limit or MAX_PROMPT_TOKENS
        self._name = checkpoint.name
        self._control_ids: dict[str, int] = loaded.get_added_vocab()
        # The same tokenizer without its added tokens. `split_special_tokens` would miss those not marked special.
        self._plain = Tokenizer(loaded.backend_tokenizer.model)
        for stage in ("normalizer", "pre_tokenizer"):
            if (step := getattr(loaded.backend_tokenizer, stage)) is not None:
                setattr(self._plain, stage, step)
        # Every chip of a scene asks the same questions.
        self.text = functools.lru_cache(maxsize=512)(self._encode)

    def control(self, token: str) -> int:
        if token not in self._control_ids:
            raise CheckpointError(f"the tokenizer of {self._name} has no {token} token")
        return self._control_ids[token]

    def check_length(self, tokens: int, question: str) -> None:
        if tokens > self.limit:
            name = question.encode(errors="ignore").decode()
            raise RequestError(
                f"question {name!r}: the prompt has {tokens:,} tokens and the limit is {self.limit:,}; "
                "shorten the state or the options, or send fewer or smaller images"
            )

    def _encode(self, text: str) -> tuple[int, ...]:
        """Encode one whole run between control tokens: tokens can span the fields inside it."""
        if len(text) > self.limit * _LONGEST_TOKEN:
            raise RequestError(f"a prompt of {len(text):,} characters is past the limit of {self.limit:,} tokens")
        return tuple(self._plain.encode(text, add_special_tokens=False).ids)
