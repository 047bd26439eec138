"""The preferences that the panel saves: the devices, the last voice, and each voice's conversion parameters.
Every live session also saves the user's F0 statistics.

The `Stored` classes are the file's schema. Their field names are stored keys and never change; a new key needs a
default. Version 1 files may lack the `version` key.
"""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from rtvc.core.errors import RtvcError
from rtvc.core.paths import get_data_directory
from rtvc.core.safe_write import create_write_error, find_unused_path, write_atomically
from rtvc.settings.schema import Settings
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.blend_syntax import get_parameter_key, list_voice_names, replace_voice_name
from rtvc.voice.library import list_named_voices

FORMAT_VERSION = 1
_update_lock = threading.Lock()


class StoredDevices(msgspec.Struct, forbid_unknown_fields=True):
    input: str | None | UnsetType = UNSET
    output: str | None | UnsetType = UNSET
    monitor: str | None | UnsetType = UNSET
    virtual_mic: bool | UnsetType = UNSET
    latency: str | UnsetType = UNSET


class StoredParameters(msgspec.Struct, forbid_unknown_fields=True):
    pitch: float | UnsetType = UNSET
    formant: float | UnsetType = UNSET
    keep_melody: bool | UnsetType = UNSET
    scale: str | UnsetType = UNSET
    key: str | UnsetType = UNSET
    monotone: bool | UnsetType = UNSET
    whisper: bool | UnsetType = UNSET
    gain: float | UnsetType = UNSET
    gate: bool | UnsetType = UNSET
    sharpen: float | UnsetType = UNSET
    ambience: float | UnsetType = UNSET


class StoredF0Statistics(msgspec.Struct, forbid_unknown_fields=True):
    mean: float
    standard_deviation: float
    seconds: float


class StoredVersion(msgspec.Struct):
    version: int = 1


class StoredPreferences(StoredVersion, forbid_unknown_fields=True):
    devices: StoredDevices = msgspec.field(default_factory=StoredDevices)
    voice: str = "ljspeech"
    voices: dict[str, StoredParameters] = {}
    f0_statistics: StoredF0Statistics | UnsetType = UNSET


DEVICE_SETTINGS = StoredDevices.__struct_fields__


@dataclass
class Preferences:
    """`devices` and the values of `voice_parameters` map setting names to values."""

    devices: dict[str, Any] = field(default_factory=dict)
    last_voice: str = Settings.voice
    voice_parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    f0_statistics: LogF0Statistics | None = None  # the user's
    warning: str = ""  # why the file was unreadable, in which case the other fields are defaults
    is_newer_format: bool = False

    def get_settings(self, voice: str | None = None) -> Settings:
        """Return the settings for `voice`, or else for the last voice if it still exists."""
        if not voice:
            exists = list_named_voices().keys() >= set(list_voice_names(self.last_voice))
            voice = self.last_voice if exists else Settings.voice
        parameters = self.voice_parameters.get(get_parameter_key(voice), {})
        return Settings().replace_validated(self.devices | parameters | {"voice": voice})


def get_preferences_path() -> Path:
    return get_data_directory() / "remembered.json"


def _decode_preferences(content: bytes) -> Preferences:
    if (version := msgspec.json.decode(content, type=StoredVersion).version) > FORMAT_VERSION:
        warning = f"{get_preferences_path()} has version {version}, from a newer rtvc. Upgrade rtvc to use it."
        return Preferences(warning=warning, is_newer_format=True)
    stored = msgspec.json.decode(content, type=StoredPreferences)
    preferences = Preferences(msgspec.to_builtins(stored.devices), stored.voice, msgspec.to_builtins(stored.voices))
    for values in (preferences.devices, *preferences.voice_parameters.values()):
        Settings().replace_validated(values)
    list_voice_names(stored.voice)  # raises for an invalid blend
    if (statistics := stored.f0_statistics) is not UNSET:
        preferences.f0_statistics = LogF0Statistics(statistics.mean, statistics.standard_deviation, statistics.seconds)
    return preferences


def _encode_preferences(preferences: Preferences) -> bytes:
    stored = StoredPreferences(
        version=FORMAT_VERSION,
        devices=StoredDevices(**preferences.devices),
        voice=preferences.last_voice,
        voices={voice: StoredParameters(**values) for voice, values in preferences.voice_parameters.items()},
    )
    if statistics := preferences.f0_statistics:
        stored.f0_statistics = StoredF0Statistics(statistics.mean, statistics.standard_deviation, statistics.seconds)
    return msgspec.json.format(msgspec.json.encode(stored), indent=1)


def load_preferences() -> Preferences:
    """Return the saved preferences. An unreadable file gives the defaults and a `warning`, never an error."""
    try:
        return _decode_preferences(get_preferences_path().read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return Preferences()
    except (OSError, ValueError, RecursionError, RtvcError) as error:
        cause = RtvcError(f"{error!s:.200}")
        consequence = "The defaults apply, and the panel's next change renames it to remembered.damaged.json"
        return Preferences(warning=f"cannot read {get_preferences_path()} ({cause}). {consequence}.")


@contextlib.contextmanager
def update_preferences() -> Iterator[Preferences]:
    """Yield the saved preferences, then save them. Raises RtvcError if they cannot be written.

    An unreadable file is first renamed to remembered.damaged.json. A file of a newer version is left unchanged.
    """
    with _update_lock:
        path, preferences = get_preferences_path(), load_preferences()
        if preferences.is_newer_format:
            raise RtvcError(preferences.warning)
        yield preferences
        try:
            content = _encode_preferences(preferences)
            if preferences.warning:
                path.rename(find_unused_path(path.with_suffix(".damaged.json")))
        except UnicodeEncodeError as error:
            raise RtvcError(f"cannot save the name '{error.object}', which is not valid Unicode. Rename it.") from None
        except OSError as error:
            raise create_write_error(path, error) from None
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)


def rename_parameter_keys(voice_parameters: dict[str, dict[str, Any]], name: str, new_name: str | None) -> None:
    """Move the parameters of a voice and of its blends to `new_name`, or with None delete them."""
    voice_parameters.setdefault(name, {})  # so that those of an earlier voice called `new_name` are replaced
    for key in [key for key in voice_parameters if name in list_voice_names(key)]:
        parameters = voice_parameters.pop(key)
        if new_name:
            voice_parameters[replace_voice_name(key, name, new_name)] = parameters


def rename_voice_preferences(name: str, new_name: str | None) -> None:
    """Move a voice's preferences to `new_name`, or with None delete them."""
    saved = load_preferences()
    saved_names = {
        parent for voice in (saved.last_voice, *saved.voice_parameters) for parent in list_voice_names(voice)
    }
    if saved_names.isdisjoint((name, new_name or name)):
        return
    with update_preferences() as preferences:
        rename_parameter_keys(preferences.voice_parameters, name, new_name)
        if name in list_voice_names(last_voice := preferences.last_voice):
            preferences.last_voice = replace_voice_name(last_voice, name, new_name) if new_name else Settings.voice
