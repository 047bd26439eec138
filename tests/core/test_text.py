import pytest

from rtvc.core.errors import RtvcError
from rtvc.core.text import make_printable


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\x1b[2J\n\x9b", r"a\x1b[2J\n\x9b"),
        ("a\u202eb\udcff", r"a\u202eb\udcff"),
        ("Zoë 👩\u200d🎤 C:\\a", "Zoë 👩\u200d🎤 C:\\a"),
    ],
    ids=["controls", "override and surrogate", "ordinary"],
)
def test_control_characters_are_escaped(text, expected):
    assert make_printable(text) == expected
    assert str(RtvcError(text)) == expected
