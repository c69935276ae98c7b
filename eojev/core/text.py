"""The text of a file that a user saved."""

from pathlib import Path

import charset_normalizer

from eojev.core.errors import InputError

# What Excel saves, when not UTF-8. With every encoding allowed, a few French words pass for Polish.
EXCEL_ENCODINGS = ["utf_16", "cp1252", "cp932", "gb18030", "cp1251"]


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def decode_text(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")  # The library takes one short UTF-8 file in five for another encoding.
    except UnicodeDecodeError:
        readings = charset_normalizer.from_bytes(content, cp_isolation=EXCEL_ENCODINGS)
    western = (reading for reading in readings if "cp1252" in reading.could_be_from_charset)
    text = next(western, readings.best())
    if text is None:
        raise InputError(f"{name} is not text in a known encoding; save it as UTF-8")
    return str(text)
