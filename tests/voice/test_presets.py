"""Saving, loading and choosing presets."""

import argparse
import json
import shutil
from pathlib import Path

import pytest

import rtvc
from rtvc.cli.options import add_file_settings, load_file_settings
from rtvc.core.errors import RtvcError
from rtvc.core.paths import get_voices_directory
from rtvc.voice.presets import get_presets_directory


def test_a_flag_overrides_the_preset_and_the_preset_overrides_a_config_file():
    Path("config.yaml").write_text("voice: cori\npitch: 7\nwhisper: true\ngain: -9")
    add_file_settings(parser := argparse.ArgumentParser())
    settings = load_file_settings(parser.parse_args(["--config", "config.yaml", "--preset", "DEEP", "--formant", "1"]))
    assert (settings.voice, settings.pitch, settings.whisper, settings.formant, settings.gain) == (
        "john",
        -4,
        False,
        1,
        -9,
    )


def test_the_command_line_saves_lists_and_deletes(run_cli):
    assert (
        run_cli("presets", "--save", "Song", "--preset", "pitch-correction", "--key", "F#", "--gain", "-3").status == 0
    )
    preset = json.loads(run_cli("presets", "--json").stdout)[-1]
    assert (preset["name"], preset["origin"], preset["voice"]) == ("Song", "saved", None)
    assert preset["parameters"].items() >= {"key": "f#", "scale": "chromatic", "keep_melody": True, "gain": -3}.items()
    assert "key f#" in run_cli("presets").stdout
    assert "--overwrite" in run_cli("presets", "--save", "song").stderr
    assert run_cli("presets", "--delete", "song").status == 0
    assert "no preset 'song'" in run_cli("convert", "a.wav", "--out", "b.wav", "--preset", "song").stderr


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("../a", {}, "cannot be a preset's name"),
        ("Off", {}, "means no preset"),
        ("robot", {}, "already a preset"),
        ("a", {"pitch": 99}, "'pitch' is 99"),
        ("a", {"output": "speakers"}, "not a setting"),
        ("a", {"voice": "john:1,nobody:1"}, "no voice 'nobody'"),
    ],
)
def test_an_invalid_preset_is_not_saved(name, arguments, message):
    with pytest.raises(RtvcError, match=message):
        rtvc.save_preset(name, **arguments)
    assert not get_presets_directory().exists()


def test_a_preset_file_cannot_choose_a_device():
    get_presets_directory().mkdir(parents=True)
    (get_presets_directory() / "shared.yaml").write_text("output: speakers")
    with pytest.raises(RtvcError, match="sets 'output'"):
        rtvc.load_preset("shared")


def test_a_preset_follows_a_renamed_voice():
    get_voices_directory().mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "formats/2-any-speaker.rtvc", get_voices_directory() / "ada.rtvc")
    rtvc.save_preset("mix", "ADA:1,john:3", scale="off")
    rtvc.rename_voice("ada", "007")
    assert rtvc.load_preset("mix").voice == "007:1,john:3"
