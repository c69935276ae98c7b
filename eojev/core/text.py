"""The text of a file that a user saved."""

from pathlib import Path

import charset_normalizer

from eojev.core.errors import InputError

# What Excel and Notepad save by default. With every encoding allowed, a few French words pass for Polish.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp932", "gb18030"]


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def decode_text(content: bytes, name: str) -> str:
    text = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1).best()
    if text is None:
        raise InputError(f"{name} is not text in a known encoding; save it as UTF-8")
    return str(text)
