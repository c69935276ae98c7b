from unittest import mock

from d3_runtime.checkpoints import tokens


def reading_tokenizers_once():
    """The real vocabulary takes seconds to read, and most checkpoints here are links to the same files."""
    read, known = tokens.read_tokenizer, {}

    def read_once(checkpoint, default_class):
        files = tuple(sorted(path.resolve() for path in checkpoint.folder.glob("tokenizer*.json")))
        if (files, default_class) not in known:
            known[files, default_class] = read(checkpoint, default_class)
        return known[files, default_class]

    return mock.patch.object(tokens, "read_tokenizer", read_once)
