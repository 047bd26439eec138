"""Presets: a voice and conversion parameters under one name. A saved preset is a config file in the data directory."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rtvc.core.errors import OverwriteError, RtvcError
from rtvc.core.name_matching import match_name
from rtvc.core.paths import get_data_directory
from rtvc.core.safe_write import write_atomically
from rtvc.settings.schema import ConversionParameters, FileSettings
from rtvc.voice.blend_syntax import map_voice_names, replace_voice_name
from rtvc.voice.library import find_voice, list_named_voices
from rtvc.voice.names import validate_name

BUNDLED_PRESETS: dict[str, dict[str, Any]] = {
    "deep": {"voice": "john", "pitch": -4.0, "formant": -2.0},
    "child": {"voice": "ljspeech", "pitch": 7.0, "formant": 3.0},
    "robot": {"monotone": True, "ambience": 0.0},
    "whisper": {"whisper": True},
    "pitch-correction": {"keep_melody": True, "scale": "chromatic"},
}
NO_PRESET = "off"
_SUFFIX = ".yaml"
EQUIPMENT_PARAMETERS = ("gain", "gate")  # a preset never resets them: the default gain could be much louder


class Preset(NamedTuple):
    name: str
    voice: str | None  # None keeps the current voice
    parameters: dict[str, Any]  # keyword arguments of `Converter` and `Converter.adjust`

    def to_settings(self) -> dict[str, Any]:
        return self.parameters | ({"voice": self.voice} if self.voice else {})


def get_presets_directory() -> Path:
    return get_data_directory() / "presets"


def _list_saved_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(get_presets_directory().glob(f"[!.]*{_SUFFIX}"))}


def list_presets() -> dict[str, str]:
    """Return each preset's origin, "bundled" or "saved", by name. A saved preset hides a bundled one."""
    return dict.fromkeys(BUNDLED_PRESETS, "bundled") | dict.fromkeys(_list_saved_presets(), "saved")


def _find_preset_name(name: str) -> str:
    presets = list_presets()
    if not isinstance(name, str) or not (stored_name := match_name(name, presets)):
        raise RtvcError(f"there is no preset '{name!s:.200}'. Use one of: {', '.join(presets)}.")
    return stored_name


def _read_preset_file(path: Path) -> dict[str, Any]:
    from rtvc.settings.config_file import read_config  # importing PyYAML takes 15 ms

    values = read_config(path)
    if other_names := values.keys() - ConversionParameters.describe_settings().keys() - {"voice"}:
        raise RtvcError(f"{path} sets '{min(other_names)}', which a preset cannot hold. Remove that line.")
    return values


def _write_preset_file(path: Path, values: Mapping[str, Any]) -> None:
    import yaml

    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True, encoding="utf-8"))


def load_preset(name: str) -> Preset:
    """Return a bundled or saved preset. Parameters that it omits have their defaults, except `gain` and `gate`."""
    name = _find_preset_name(name)
    path = _list_saved_presets().get(name)
    defaults = {
        key: value for key, value in ConversionParameters().to_dict().items() if key not in EQUIPMENT_PARAMETERS
    }
    values = defaults | (_read_preset_file(path) if path else BUNDLED_PRESETS[name])
    return Preset(name, values.pop("voice", None), values)


def _resolve_voice_name(voice: str) -> str:
    """Return a named voice's name, or a file's absolute path, which holds in any working directory."""
    path = find_voice(voice)
    return path.stem if list_named_voices().get(path.stem) == path else str(path.absolute())


def save_preset(name: str, voice: str | Path | None = None, *, overwrite: bool = False, **parameters: Any) -> str:
    """Save the fields of `ConversionParameters` that are given, with a voice or a blend. Returns the stored name."""
    existing_name = match_name(name := validate_name(name, kind="preset"), list_presets())
    if match_name(name, [NO_PRESET]):
        raise RtvcError(f"'{name}' cannot be a preset's name: it means no preset. Choose another name.")
    if existing_name and not overwrite:
        raise OverwriteError(f"there is already a preset '{existing_name}'.")
    validated = ConversionParameters().replace_validated(parameters)
    values = {key: getattr(validated, key) for key in parameters}
    if voice is not None:
        voice = FileSettings().replace_validated({"voice": voice}).voice
        values = {"voice": map_voice_names(voice, _resolve_voice_name)} | values
    _write_preset_file(get_presets_directory() / f"{existing_name or name}{_SUFFIX}", values)
    return existing_name or name


def delete_preset(name: str) -> str:
    """Delete a saved preset. Returns the name under which it was stored."""
    if not (path := _list_saved_presets().get(name := _find_preset_name(name))):
        raise RtvcError(f"'{name}' is bundled with rtvc and cannot be deleted.")
    try:
        path.unlink()
    except OSError as error:
        raise RtvcError(f"cannot delete {path}: {error.strerror}. Check its permissions.") from None
    return name


def rename_voice_in_presets(name: str, new_name: str) -> None:
    """Follow a renamed voice in every saved preset that is readable and writable."""
    for path in _list_saved_presets().values():
        with contextlib.suppress(RtvcError):
            values = _read_preset_file(path)
            if (voice := replace_voice_name(values.get("voice", ""), name, new_name)) != values.get("voice", ""):
                _write_preset_file(path, values | {"voice": voice})
