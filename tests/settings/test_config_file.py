from pathlib import Path

import pytest
import yaml

from rtvc.core.errors import RtvcError
from rtvc.settings.config_file import read_config
from rtvc.settings.schema import Settings

ROOT = Path(__file__).parents[2]
TEXT = "# mine\npitch: -2.5\ninput: Micrófono (USB)\ngate: off\n"
ALIAS_BOMB = "? [&a [x, x, x], " + ", ".join(
    f"&{b} [{f'*{a}, ' * 9}]" for a, b in zip("abcdefg", "bcdefgh", strict=True)
)


def read_content(content):
    Path("c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(Path("c.yaml"))


def test_the_shipped_file_shows_every_default():
    assert read_config(ROOT / "config.yaml") == Settings().to_dict()


def test_format_1_still_opens():
    """The fixture is never edited: it stands for the files that users have saved."""
    path = ROOT / "tests/formats/1-config.yaml"
    assert read_config(path) == yaml.safe_load(path.read_text())


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_line_endings(encoding, line_ending):
    actual = read_content(TEXT.replace("\n", line_ending).encode(encoding))
    assert actual == {"pitch": -2.5, "input": "Micrófono (USB)", "gate": False}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("voice: 007", {"voice": "007"}),
        ("voice: no", {"voice": "no"}),
        ("voice: 'null'", {"voice": "null"}),
        ("input: 2:1", {"input": "2:1"}),
        ("input: ~", {"input": None}),
        ("pitch: 010", {"pitch": 10}),
        ("pitch: -.5", {"pitch": -0.5}),
        ("pitch: '+2'\t", {"pitch": 2}),
        ("pitch:\t2\t# up", {"pitch": 2}),
        ("gate: !!bool No", {"gate": False}),
        ("latency: Low", {"latency": "low"}),
        (r"voice: C:\Users\a.rtvc", {"voice": r"C:\Users\a.rtvc"}),
        ("output: &a Yeti\nmonitor: *a", {"output": "Yeti", "monitor": "Yeti"}),
        ("---\n# nothing\n", {}),
        ("", {}),
    ],
)
def test_the_schema_types_each_scalar(content, expected):
    assert read_content(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.encode("cp1252"), "line 3: .*UTF-8"),
        ("gain: 1\npich: 2", "line 2: 'pich' is not a setting. Did you mean 'pitch'"),
        ("\n\npitch: high", "line 3: 'pitch' is 'high', but must be a number from -24 to 24"),
        ("pitch: 1,5", "line 1: 'pitch' is '1,5'"),
        ("pitch: nan", "line 1: 'pitch' is nan"),
        ("pitch: yes", "line 1: 'pitch' is 'yes'"),
        ("pitch: " + "9" * 5000, "line 1: 'pitch'"),
        ("gate: !!bool x", "line 1: 'gate' is 'x', but must be true or false"),
        ("input_channel: 1.5", "whole number"),
        ("voice:", "line 1: 'voice'"),
        ("pitch: 1\npitch: 2", "line 2: 'pitch' is set twice"),
        ("gain: 1\n\tpitch: 2", "line 2: "),
        ("pitch=2", "line 1: expected 'name: value'"),
        ('gain: 1\nvoice: "C:\\Users\\a.rtvc"', "line 2: .*single quotes"),
        ("gain: 1\ninput: USB Audio: - (hw:1,0)", "line 2: .*single quotes"),
        ("input: !!python/name:os.system", "line 1: 'input' must be a single plain value"),
        ("gain: 1\nvoice:\n  name: john", "line 2: 'voice' must be a single plain value"),
        (ALIAS_BOMB + "]\n: 1", "line 1: expected 'name: value'"),
        ("pitch: " + "[" * 200_000, "line 1: 'pitch' must be a single plain value"),
        ("#" * 300_000, "too large"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_errors_name_their_line(content, message):
    with pytest.raises(RtvcError, match=f"c.yaml.*{message}"):
        read_content(content)


def test_a_voice_file_is_found_beside_the_config():
    Path("set").mkdir()
    Path("set/a.rtvc").touch()
    Path("set/c.yaml").write_text("voice: a.rtvc")
    assert read_config(Path("set/c.yaml")) == {"voice": str(Path("set/a.rtvc"))}
