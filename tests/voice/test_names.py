import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtvc.core.errors import RtvcError
from rtvc.voice.names import derive_unused_name, validate_name


@pytest.mark.parametrize(
    "name", ["ada-v1.2", "Mr. X", "Zoë 👩\u200d🎤", "007", "[b]old", "🎤" * 60, "NULL", "می\u200cرود"]
)
def test_valid_names(name):
    assert validate_name(unicodedata.normalize("NFD", name)) == name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("", "1 to 60"),
        ("a" * 61, "1 to 60"),
        *((f"a{character}b", "cannot contain") for character in '/\\:*?"<>|'),
        *((name, "control character") for name in ("a\nb", "\x1b[2J")),
        *((name, "dot or a space") for name in ("..", ".a", "a.", " a", "a ")),
        *((name, "Windows reserves") for name in ("NUL", "con", "COM1", "aux.old")),
        ("Short.rtvc", "ends in .rtvc"),
        ("\u200b", "no visible character"),
    ],
    ids=ascii,
)
def test_an_invalid_name_is_refused_with_its_rule(name, message):
    with pytest.raises(RtvcError, match=message):
        validate_name(name)


@given(st.text(max_size=80) | st.sampled_from(["NUL", "a" * 60, "a.rtvc", "...", "aux.x", ". ."]))
def test_derived_names_are_valid_and_distinct(text):
    first = derive_unused_name(text, [])
    second = derive_unused_name(text, [first])
    assert [validate_name(first), validate_name(second)] == [first, second]
    assert first.casefold() != second.casefold()
