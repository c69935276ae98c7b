"""A checkpoint's files: finding them, and reading and writing their settings, tokenizer and tensors."""
