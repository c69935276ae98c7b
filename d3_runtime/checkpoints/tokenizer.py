"""A checkpoint's tokenizer, exactly as the transformers class that it names would build it.

That is not always what tokenizer.json says: a class keeps the file's vocabulary, and has its own way to split text.
`AutoTokenizer` may pick another class by the model's type, and which one depends on the version of transformers. Qwen's
two classes split Thai, Hindi and other text with combining marks differently.
"""

from collections.abc import Callable, Mapping
from typing import Any

from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers
from tokenizers.models import BPE

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.protocol.errors import CheckpointError

QWEN2_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _split_as_qwen2(tokenizer: Any, add_prefix_space: bool) -> None:
    words = pre_tokenizers.Split(Regex(QWEN2_WORDS), behavior="isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=False)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])


def _split_as_gpt2(tokenizer: Any, add_prefix_space: bool) -> None:
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)


# The classes of the published checkpoints. To import transformers and have it build one takes a third of a cold start.
SPLITTERS: dict[str, Callable[[Any, bool], None]] = {"Qwen2Tokenizer": _split_as_qwen2, "GPT2Tokenizer": _split_as_gpt2}


def read_tokenizer(checkpoint: Checkpoint, default_class: str) -> Tokenizer:
    settings = checkpoint.read_json("tokenizer_config.json", optional=True)
    class_name = str(settings.get("tokenizer_class") or default_class)
    file = checkpoint.folder / "tokenizer.json"
    if class_name not in SPLITTERS or not file.exists():
        return through_transformers(checkpoint, class_name)
    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # The Rust tokenizer raises bare Exceptions.
        raise CheckpointError(f"cannot read the tokenizer of {checkpoint.name}: {error}") from error
    if not _is_complete_and_plain(tokenizer, settings):
        return through_transformers(checkpoint, class_name)
    SPLITTERS[class_name](tokenizer, bool(settings.get("add_prefix_space")))
    tokenizer.model.ignore_merges = False
    return tokenizer


def _is_complete_and_plain(tokenizer: Tokenizer, settings: Mapping[str, Any]) -> bool:
    """Otherwise the class would add tokens to the file's, or change its model."""
    model = tokenizer.model
    if not isinstance(model, BPE) or model.dropout or model.unk_token or model.byte_fallback:
        return False
    in_the_file = {str(id_) for id_ in tokenizer.get_added_tokens_decoder()}
    return in_the_file.issuperset(settings.get("added_tokens_decoder") or ())


def through_transformers(checkpoint: Checkpoint, class_name: str) -> Tokenizer:
    from transformers.models.auto.tokenization_auto import tokenizer_class_from_name

    if not (checkpoint.folder / "vocab.json").exists():
        checkpoint.path("tokenizer.json")
    tokenizer_class = tokenizer_class_from_name(class_name)
    if tokenizer_class is None:
        raise CheckpointError(
            f"{checkpoint.name} has the tokenizer_class {class_name!r}, which transformers does not have"
        )
    try:
        return tokenizer_class.from_pretrained(checkpoint.folder).backend_tokenizer
    except Exception as error:
        raise CheckpointError(f"cannot read the tokenizer of {checkpoint.name}: {error}") from error
