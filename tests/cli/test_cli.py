"""Commands that run in the test's process."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rtvc.cli.main import COMPILING_MESSAGE
from rtvc.core.paths import get_data_directory, get_voices_directory
from rtvc.core.version import VERSION
from rtvc.voice.preferences import load_preferences
from tests.support.media import snapshot_files, write_wav
from tests.support.signals import RATE, compute_semitones, measure_level_dbfs, measure_median_f0

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _write_recording(sample):
    write_wav(Path("a.wav"), sample[: 3 * RATE], RATE)


@pytest.fixture
def convert(run_cli):
    def convert(*flags):
        assert run_cli("convert", "a.wav", "--out", "out.wav", *flags).status == 0
        return soundfile.read("out.wav")[0]

    return convert


def test_flags_override_config_files_and_later_files_override_earlier_ones(convert):
    Path("base.yaml").write_text("pitch: 6\ngain: 3\nformant: 0.1\n")
    Path("top.yaml").write_text("gain: -12\n")
    plain, actual = convert(), convert("--config", "base.yaml", "--config", "top.yaml", "--pitch", "-4")
    assert compute_semitones(measure_median_f0(actual), measure_median_f0(plain)) == pytest.approx(-4, abs=0.5)
    assert measure_level_dbfs(actual) - measure_level_dbfs(plain) == pytest.approx(-12, abs=1.5)
    np.testing.assert_array_equal(actual, convert("--pitch", "-4", "--gain", "-12", "--formant", "0.1"))


def test_preferences_apply_to_files_only_on_request(convert):
    expected = convert()
    preferences = {"devices": {}, "voice": "john", "voices": {"john": {"pitch": 3}, "ljspeech": {"formant": 3}}}
    (get_data_directory() / "remembered.json").write_text(json.dumps(preferences))
    np.testing.assert_array_equal(convert("--overwrite"), expected)
    np.testing.assert_array_equal(convert("--remembered"), convert("--voice", "John", "--pitch", "3", "--overwrite"))


@pytest.mark.parametrize(
    "command", [("convert", "in", "--out", "out"), ("train", "--target", "in", "--out", "out/v.rtvc")]
)
def test_a_bad_file_is_named_and_the_others_are_used(run_cli, sample, command):
    write_wav(Path("in/good.wav"), np.tile(sample, 2), RATE)
    for name, content in (
        ("empty.flac", ""),
        ("text.mp3", "hello" * 99),
        ("\x1b[2J\n.wav", "RIFF"),
        ("notes.txt", "x"),
    ):
        Path("in", name).write_text(content)
    status, _, stderr = run_cli(*command)
    assert status == 1
    assert sorted(re.findall(r"^rtvc: .*?in/(\S+)", stderr, re.M)) == [r"\x1b[2J\n.wav", "empty.flac", "text.mp3"]
    assert len(set(stderr.splitlines()) - {COMPILING_MESSAGE}) == 3
    assert len(list(Path("out").iterdir())) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convert a.wav --out a.wav --overwrite", "would be overwritten"),
        ("convert a.wav --out link.wav", "would be overwritten"),
        ("convert sub --out sub", "would be overwritten"),
        ("convert a.wav --out sub", "sub/a.wav exists.*--overwrite"),
        ("convert - --out sub/a.wav", "sub/a.wav exists.*--overwrite"),
        ("convert a.wav A.wav --out out", "would both become"),
        ("convert a.wav sub/a.wav --out one.wav", "Give a directory"),
        ("convert a.wav sub/a.wav --out -", "give one input"),
        ("convert a.wav --out out.avi", "Use one of"),
        ("convert a.wav --out /dev/null", "neither a directory nor a recording"),
        ("convert a.wav --out a.wav/b.wav", "cannot write a.wav/b.wav"),
        ("convert a.wav --out b.wav --format mp3", "must end in .mp3"),
        ("convert a.wav --out b.wav --bitrate 96k", "'bitrate' does not apply"),
        ("convert a.wav --out b.opus --bitrate 320", "lower bitrate"),
        ("convert a.wav --out b.mp3 --sample-rate 96000", "'sample_rate' is 96000"),
        ("convert a.wav --out b.wav --loudness 16", "from -50 to -10"),
        ("convert gone.wav --out b.wav", "gone.wav"),
        ("convert a.wav --out b.wav --voice nobody", "no voice 'nobody'.*john"),
        ("convert a.wav --out b.wav --voice a.wav", "not an rtvc voice"),
        ("convert a.wav --out b.wav --pitch 99", "from -24 to 24"),
        ("convert a.wav --out b.wav --pitch high", "'pitch' is 'high'"),
        ("convert a.wav --out b.wav --config gone.yaml", "gone.yaml"),
        ("demo --out sub", "sub/after.wav exists.*--overwrite"),
        ("train --target a.wav --out sub/a.wav", "ends in .rtvc"),
        ("train --target a.wav --out NUL", "Windows reserves"),
        ("train --target a.wav --out MINE", "already a voice.*--overwrite"),
        ("train --target a.wav --out john", "already a voice.*--overwrite"),
        ("train --target a.wav --out a.wav/b.rtvc", "not a writable directory"),
        ("train --target gone --out b.rtvc", "gone does not exist"),
        ("train --target a.wav --source link.wav --out b.rtvc", "same name"),
        ("voices john --delete", "bundled"),
        ("voices mine.rtvc --delete", "no saved voice"),
        ("voices --delete", "name the voice"),
        ("voices mine --rename JOHN", "already a voice called 'john'"),
        ("voices mine --rename Short.rtvc", "ends in .rtvc"),
        ("live --record a.wav", "a.wav exists"),
        ("ctl mute", "not running"),
        ("convrt", "convert"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run_cli, tmp_path, arguments, message):
    for name in ("sub/a.wav", "sub/after.wav", "A.wav", get_voices_directory() / "mine.rtvc"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("a.wav", name)
    Path("link.wav").symlink_to("a.wav")
    expected_files = snapshot_files(tmp_path)
    status, _, stderr = run_cli(*arguments.split())
    assert status != 0
    assert re.fullmatch(f"rtvc.*{message}.*\n", stderr.removeprefix(f"{COMPILING_MESSAGE}\n"))
    assert snapshot_files(tmp_path) == expected_files


def test_a_trained_voice_is_saved_listed_and_used_by_name(run_cli, convert, sample):
    name = "[b]Mr. X-v1.2"
    write_wav(Path("long.wav"), np.tile(sample, 2), RATE)
    status, stdout, _ = run_cli("train", "--target", "long.wav", "--out", name, "--about", "Mine.\x1b[2J")
    assert status == 0
    assert "s of speech. More would help a lot" in stdout
    assert name in run_cli("--", "voices").stdout
    assert "\x1b" not in run_cli("voices").stdout + run_cli("voices", name).stdout
    assert json.loads(run_cli("voices", "--json").stdout)[-1]["origin"] == "saved"
    assert convert("--voice", name).any()
    assert (
        run_cli("train", "--target", "long.wav", "--out", name, "--about", "New.", "--seed", 7, "--overwrite").status
        == 0
    )
    description = json.loads(run_cli("voices", name, "--json").stdout)
    assert description["about"] == "New."
    assert description["training"]["version"] == VERSION
    assert re.search(r"options +seed=7\n", run_cli("voices", name).stdout)


def test_a_voice_is_renamed_and_deleted_with_its_takes_and_preferences(run_cli):
    home = get_data_directory()
    get_voices_directory().mkdir(parents=True)
    shutil.copy(ROOT / "tests/formats/1-paired.rtvc", home / "voices/Sally.rtvc")
    write_wav(home / "takes/Sally/1.wav", np.zeros(9), RATE)
    (home / "remembered.json").write_text(json.dumps({"voice": "Sally", "voices": {"Sally": {"pitch": 3}}}))
    assert run_cli("voices", "sally", "--rename", "SALLY").status == 0
    assert {path.relative_to(home).as_posix() for path in home.glob("*/S*")} == {"voices/SALLY.rtvc", "takes/SALLY"}
    assert load_preferences().get_settings("SALLY").pitch == 3
    assert run_cli("voices", "SALLY", "--delete") == (0, "Deleted SALLY.\n", "")
    assert not list(home.glob("*/S*"))
    assert load_preferences().get_settings("SALLY").pitch == 0


def test_voice_descriptions_keep_their_documented_keys(run_cli):
    keys = "name origin kind method pitch_hz speech_seconds exemplars sample_rate megabytes path about"
    assert json.loads(run_cli("voices", "john", "--json").stdout).keys() >= set(keys.split())


def test_the_version_has_a_changelog_section(run_cli):
    assert run_cli("--version") == (0, f"rtvc {VERSION}\n", "")
    assert f"\n## {VERSION}" in (ROOT / "CHANGELOG.md").read_text()


def test_profile_of_a_file(run_cli):
    status, stdout, _ = run_cli("profile", "a.wav", "--json", "--plot", "p.png")
    report = json.loads(stdout)
    assert status == 0
    assert {"input device", "rings", "resampling", "look-ahead"} <= report["delays_ms"].keys()
    assert 10 < report["total_ms"] < 100
    assert sum(timing["p50"] for timing in report["stages_us"].values()) > 10
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
