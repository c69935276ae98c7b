import pytest

from eojev.core.text import decode_text

WORDS = {"cp1252": "Goë forêt Straße 5°C", "cp1251": "лес поле вода город", "cp932": "森林 農地 水域 市街地"}


@pytest.mark.parametrize(("own_encoding", "words"), WORDS.items())
def test_a_short_spreadsheet_in_each_encoding(own_encoding, words):
    lines = [f"r0_c{number},{word}\r\n" for number, word in enumerate(words.split())]
    for count in range(1, len(lines) + 1):
        text = "id,cover\r\n" + "".join(lines[:count])
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            assert decode_text(text.encode(encoding), "a.csv") == text
    assert decode_text(text.encode(own_encoding), "a.csv") == text
