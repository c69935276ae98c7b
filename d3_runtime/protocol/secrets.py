"""Access tokens live in a URL's query and password. Every error and every log line passes through here."""

import logging
import re

# A path that was made of a URL has one slash after its scheme.
_PASSWORD = re.compile(r"(\w\w://|(?:https?|ftp):/)[^/\s]*@")
# A query may hold an apostrophe, but one at its end closes a quotation.
_REST = r"(?:[^\s'\"]|'(?![,.:;)]*(?:\s|$)))*"
_QUERY = re.compile(r"((?:://|https?:/)[^\s?]*)\?" + _REST)
# GDAL's messages quote the bare file name with its query.
_BARE_QUERY = re.compile(r"(?<=\S)\?(?=[\w.-]+=)" + _REST)


def without_secrets(text: str) -> str:
    """`text` with the query and the password cut from every URL in it."""
    text = _PASSWORD.sub(r"\1", text)
    text = _QUERY.sub(r"\1", text)
    return _BARE_QUERY.sub("", text)


def keep_secrets_out_of(*loggers: str) -> None:
    """For the loggers of libraries that quote the URLs which they are given."""
    for name in loggers:
        logging.getLogger(name).addFilter(_redact)


def _redact(record: logging.LogRecord) -> bool:
    record.msg = without_secrets(record.getMessage())
    record.args = ()
    return True
