import pytest

from eojev.core.names import distinct_names, file_stem


@pytest.mark.parametrize(("text", "stem"), [("../../up", "up"), ("forêt: type?", "forêt_type"), ("///", "question")])
def test_any_text_is_a_harmless_file_name(text, stem):
    assert file_stem(text) == stem


def test_names_that_differ_only_in_case_are_told_apart():
    assert distinct_names(["a", "A", "a_2", "fid"], taken=["FID"]) == ["a", "A_2", "a_2_2", "fid_2"]
