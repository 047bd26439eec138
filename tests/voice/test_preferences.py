import dataclasses
import shutil
from pathlib import Path

import pytest

from rtvc.core.errors import RtvcError
from rtvc.settings.schema import ConversionParameters, Settings
from rtvc.voice.preferences import get_preferences_path, load_preferences, rename_voice_preferences, update_preferences


@pytest.fixture
def path():
    get_preferences_path().parent.mkdir()
    return shutil.copyfile(Path(__file__).parents[1] / "formats/1-remembered.json", get_preferences_path())


def test_a_version_1_file_opens_whole_and_survives_a_save(path):
    expected = Settings(pitch=-2.5, formant=1.5, keep_melody=True, gain=-6, gate=False, sharpen=0.5, voice="cori")
    devices = {"input": "Yeti Stéréo, ALSA", "monitor": "Headphones, ALSA", "virtual_mic": True, "latency": "low"}
    for _ in range(2):
        with update_preferences() as preferences:
            assert preferences.get_settings() == dataclasses.replace(expected, **devices)
            assert preferences.get_settings("Zoë").pitch == 3


def test_every_conversion_parameter_has_a_stored_key():
    with update_preferences() as preferences:
        preferences.voice_parameters["john"] = ConversionParameters().to_dict()
    assert load_preferences().voice_parameters["john"] == ConversionParameters().to_dict()


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\xfe", b"[]", b'{"voices": {"a": {"gain": 999}}}', b'{"devices": {"x": 1}}', b'{"x":' + b"[" * 10**5],
    ids=range(6),
)
def test_a_damaged_file_gives_defaults_and_is_kept(path, content):
    for backup_name in ("remembered.damaged.json", "remembered.damaged 2.json"):
        path.write_bytes(content)
        assert "cannot read" in load_preferences().warning
        assert load_preferences().get_settings() == Settings()
        with update_preferences() as preferences:
            preferences.last_voice = "john"
        assert path.with_name(backup_name).read_bytes() == content
        assert load_preferences().get_settings().voice == "john"


def test_a_newer_version_is_never_rewritten(path):
    path.write_text(content := '{"version": 2, "presets": {}}')
    with pytest.raises(RtvcError, match="newer rtvc"), update_preferences():
        pass
    assert path.read_text() == content


def test_preferences_follow_a_renamed_voice_and_end_with_a_deleted_one(path):
    rename_voice_preferences("cori", "ada")
    assert load_preferences().last_voice == "ada"
    assert load_preferences().voice_parameters["ada"]["gain"] == -6
    rename_voice_preferences("ada", None)
    assert list(load_preferences().voice_parameters) == ["Zoë"]
