"""Executes the commands of the keyboard, `rtvc ctl` and the panel on one supervisor."""

import contextlib
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, assert_never

import platformdirs

from rtvc.audio_io.virtual_microphone import create_virtual_microphone
from rtvc.core.errors import OverwriteError, RtvcError
from rtvc.core.safe_write import find_unused_path
from rtvc.engine.messages import DesiredState
from rtvc.exemplar.devices import can_run_live
from rtvc.session import commands
from rtvc.session.f0_persistence import F0StatisticsWriter
from rtvc.session.status import SessionStatus
from rtvc.session.supervisor import Supervisor
from rtvc.session.voice_cache_writer import VoiceCacheWriter
from rtvc.settings.schema import ConversionParameters, Settings
from rtvc.voice.blend_syntax import (
    get_parameter_key,
    is_reweighting,
    list_voice_names,
    map_voice_names,
    replace_voice_name,
)
from rtvc.voice.library import find_voice, list_named_voices
from rtvc.voice.metadata import read_metadata
from rtvc.voice.preferences import DEVICE_SETTINGS, load_preferences, rename_parameter_keys, update_preferences
from rtvc.voice.presets import EQUIPMENT_PARAMETERS, Preset, load_preset, save_preset

_STEPS_TO_MAXIMUM = 12  # a parameter's step is its maximum divided by this, and at most 1


def _resolve_toggle(enabled: bool | None, current: bool) -> bool:
    return not current if enabled is None else enabled


class SessionController:
    """Any thread may call `execute`. Muting never waits for another command, and touches no file.

    Conversion parameters belong to the voice. Selecting a voice applies, in order of precedence: the changes made to
    it in this run, `overrides` (the settings given at the start), its saved preferences, and the defaults. With
    `save_preferences`, the voice, its changed parameters and the devices are also saved for later runs.

    A preset's parameters cover the voice's own until another voice is selected. Changes made meanwhile go with it.
    """

    def __init__(self, overrides: Mapping[str, Any], *, muted: bool = False, save_preferences: bool = False) -> None:
        preferences = load_preferences()
        settings = preferences.get_settings(overrides.get("voice")).replace_validated(overrides)
        state = DesiredState(settings, muted=muted, f0_statistics=preferences.f0_statistics)
        self.supervisor = Supervisor(state, VoiceCacheWriter().write_missing_copies)
        self._f0_writer = F0StatisticsWriter(preferences.f0_statistics)
        self.preferences_warning = preferences.warning  # why the preferences could not be read or saved
        self._overrides, self._saves_preferences = overrides, save_preferences
        self._changed_parameters: dict[str, dict[str, Any]] = {}
        self._active_voice = self._requested_voice = settings.voice
        self._unmatched_release_time = 0.0
        self._lock, self._mute_lock = threading.RLock(), threading.Lock()

    @property
    def settings(self) -> Settings:
        return self.supervisor.desired_state.settings

    def execute(self, command: commands.Command) -> SessionStatus:
        """Return the status after `command`. Raises RtvcError, and changes nothing, if the command is invalid."""
        match command:
            case commands.GetStatus():
                pass
            case commands.SetMute() | commands.PushToTalk():
                self._set_mute(command)
            case _:
                with self._lock:
                    self._reconcile_state()
                    self._execute_locked(command)
        return self.supervisor.get_status()

    def execute_words(self, word: str, value: str | None = None, issued_at: float | None = None) -> dict[str, Any]:
        """Handle a request from the control socket."""
        return self.execute(commands.parse_command(word, value, issued_at)).to_dict()

    def poll_notices(self) -> list[str]:
        """Return the messages for the user since the last call. The user interface calls this periodically."""
        if self._lock.acquire(blocking=False):
            try:
                self._reconcile_state()
                self._f0_writer.write_if_changed(self.supervisor.desired_state.f0_statistics)
            finally:
                self._lock.release()
        notices = self.supervisor.notices
        return [notices.get() for _ in range(notices.qsize())]

    def check_voice(self, voice: str) -> str:
        """Return `voice` with its stored names. Raises RtvcError if one is missing, damaged or cannot run live."""
        return map_voice_names(voice, self._check_single_voice)

    def _check_single_voice(self, voice: str) -> str:
        path = find_voice(voice)
        if not can_run_live(read_metadata(path).solver_kind, self.settings.solver):
            raise RtvcError(f"the voice '{voice}' solves slower than real time. Use it with rtvc convert.")
        return path.stem if list_named_voices().get(path.stem) == path else voice

    def apply_preset(self, preset: Preset) -> None:
        with self._lock:
            voice = self._requested_voice = self.check_voice(preset.voice) if preset.voice else self._active_voice
            self._activate_voice(voice, preset)

    def handle_voice_renamed(self, name: str, new_name: str | None) -> None:
        """Follow a saved voice to `new_name`. None means that it was deleted, and selects the default voice."""
        with self._lock:
            rename_parameter_keys(self._changed_parameters, name, new_name)
            if name in list_voice_names(voice := self.settings.voice):
                self._select_voice(replace_voice_name(voice, name, new_name) if new_name else Settings.voice)
                self.reload_voice(name)  # a deleted voice may have hidden the default one

    def reload_voice(self, name: str) -> None:
        """Load the voice again if it is in use, after its file was replaced."""
        with self._lock:
            if name in list_voice_names(self.settings.voice):
                self.supervisor.update_state(voice_revision=self.supervisor.desired_state.voice_revision + 1)

    def _execute_locked(self, command: commands.Command) -> None:
        supervisor, state = self.supervisor, self.supervisor.desired_state
        match command:
            case commands.Start():
                supervisor.start()
            case commands.Stop():
                supervisor.update_state(bypassed=False)
                supervisor.stop()
            case commands.SetBypass(enabled):
                if bypassed := _resolve_toggle(enabled, state.bypassed):
                    self._require_started("bypass")
                supervisor.update_state(bypassed=bypassed)
            case commands.SetRecording(enabled):
                self._set_recording(_resolve_toggle(enabled, bool(supervisor.recorder.path)))
            case commands.RecordToFile(path):
                self._require_started("record")
                supervisor.recorder.start(Path(path))
            case commands.SelectVoice(voice):
                self._select_voice(voice)
            case commands.StepVoice(direction):
                self._step_voice(direction)
            case commands.PrefetchVoice(voice):
                map_voice_names(voice, lambda name: str(find_voice(name)))
                supervisor.update_state(prefetch_voice=voice)
            case commands.SelectPreset(name):
                self._select_preset(name)
            case commands.SavePreset(name, overwrite):
                self._save_preset(name, overwrite=overwrite)
            case commands.SetParameter(name, value):
                self._set_parameters({name: value})
            case commands.StepParameter(name, direction):
                self._step_parameter(name, direction)
            case commands.ResetParameters():
                supervisor.update_state(preset=None)
                self._set_parameters(ConversionParameters().to_dict())
            case commands.RelearnPitch():
                supervisor.update_state(pitch_reset_count=state.pitch_reset_count + 1, f0_statistics=None)
            case commands.SetDevices(changes):
                self._set_devices(changes)
            case commands.GetStatus() | commands.SetMute() | commands.PushToTalk():
                pass
            case _:
                assert_never(command)

    def _require_started(self, operation: str) -> None:
        if self.supervisor.state == "stopped":
            raise RtvcError(f"cannot {operation} while the conversion is stopped. Start it first.")

    def _set_mute(self, command: commands.SetMute | commands.PushToTalk) -> None:
        with self._mute_lock:
            muted = self.supervisor.desired_state.muted
            if isinstance(command, commands.SetMute):
                muted = _resolve_toggle(command.enabled, muted)
            elif not command.pressed:
                self._unmatched_release_time = time.time() if muted else 0.0
                muted = True
            # A hotkey starts one process per event, so the release of a short tap can overtake its press.
            elif command.issued_at is None or command.issued_at > self._unmatched_release_time:
                muted = False
            self.supervisor.update_state(muted=muted)

    def _set_recording(self, enabled: bool) -> None:
        recorder = self.supervisor.recorder
        if not enabled:
            recorder.stop()
        elif not recorder.path:
            self._require_started("record")
            directory = platformdirs.user_music_path() / "rtvc"
            recorder.start(find_unused_path(directory / time.strftime("%Y-%m-%d %H.%M.%S.wav")))

    def _select_voice(self, voice: str) -> None:
        voice = self._requested_voice = self.check_voice(voice)
        preset = None
        if is_reweighting(self._active_voice, voice) and (preset_name := self.supervisor.desired_state.preset):
            preset = Preset(preset_name, voice, self.settings.get_conversion_parameters())
        self._activate_voice(voice, preset)

    def _select_preset(self, name: str | None) -> None:
        if name is None:
            self._activate_voice(self._active_voice)
        else:
            self.apply_preset(load_preset(name))

    def _save_preset(self, name: str, *, overwrite: bool) -> None:
        parameters = self.settings.get_conversion_parameters()
        try:
            name = save_preset(name, self._active_voice, overwrite=overwrite, **parameters)
        except OverwriteError as error:
            raise RtvcError(f"{error.args[0]} Choose another name, or delete it first.") from None
        self.supervisor.update_state(preset=name)

    def _activate_voice(self, voice: str, preset: Preset | None = None) -> None:
        parameters, key = ConversionParameters().to_dict(), get_parameter_key(voice)
        parameters |= load_preferences().voice_parameters.get(key, {})
        parameters |= {name: value for name, value in self._overrides.items() if name in parameters}
        parameters |= self._changed_parameters.get(key, {})
        if preset:  # what it leaves unset, such as the gain, stays as it is
            parameters = preset.parameters
        self.supervisor.update_settings(parameters | {"voice": voice})
        self.supervisor.update_state(preset=preset.name if preset else None)
        self._active_voice = voice
        self._save_preferences()

    def _reconcile_state(self) -> None:
        """Follow the supervisor's own changes: it reverts a voice that fails to load, and stops after a failure."""
        if self.supervisor.state == "stopped" and self.supervisor.desired_state.bypassed:
            self.supervisor.update_state(bypassed=False)
        if self.settings.voice != self._active_voice:
            self._activate_voice(self.settings.voice)

    def _step_voice(self, direction: int) -> None:
        """Step from the last requested voice, so that one which failed to load does not block those after it."""
        names = list(list_named_voices())[::direction]
        start_index = names.index(self._requested_voice) + 1 if self._requested_voice in names else 0
        for name in names[start_index:] + names[:start_index]:
            with contextlib.suppress(RtvcError):
                return self._select_voice(name)
        raise RtvcError("no bundled or saved voice can run live. Reinstall rtvc.")

    def _step_parameter(self, name: str, direction: int) -> None:
        ConversionParameters.get_setting_info(name)
        value = getattr(self.settings, name)
        if isinstance(value, bool):
            return self._set_parameters({name: not value})
        if value is None or name not in ConversionParameters.get_limits():
            raise RtvcError(f"'{name}' is {value!r}, which cannot be stepped. Give it a value.")
        minimum, maximum = ConversionParameters.get_limits()[name]
        value = round(value + direction * min(maximum / _STEPS_TO_MAXIMUM, 1), 4)
        return self._set_parameters({name: min(max(value, minimum), maximum)})

    def _set_parameters(self, changes: Mapping[str, Any]) -> None:
        validated = ConversionParameters().replace_validated(changes)
        changes = {name: getattr(validated, name) for name in changes}
        self.supervisor.update_settings(changes)
        if self.supervisor.desired_state.preset:
            changes = {name: value for name, value in changes.items() if name in EQUIPMENT_PARAMETERS}
        self._changed_parameters.setdefault(get_parameter_key(self._active_voice), {}).update(changes)
        self._save_preferences(parameters=changes)

    def _set_devices(self, changes: Mapping[str, Any]) -> None:
        """Clears bypass, so that the real voice does not follow the output to a new destination."""
        if unknown_names := changes.keys() - DEVICE_SETTINGS:
            raise RtvcError(f"'{min(unknown_names):.60}' is not one of the device settings {DEVICE_SETTINGS}.")
        settings = self.settings.replace_validated(changes)
        if changes.get("virtual_mic"):
            create_virtual_microphone()
        self.supervisor.update_state(bypassed=False, settings=settings)
        self._save_preferences(devices={name: getattr(settings, name) for name in changes})
        if self.supervisor.state == "stopped" and self.supervisor.error:  # the previous devices failed to open
            self.supervisor.start()

    def _save_preferences(self, *, devices: Mapping[str, Any] = {}, parameters: Mapping[str, Any] = {}) -> None:
        """Save the active voice and these changes. A failure is only a warning, since the command has succeeded."""
        if not self._saves_preferences:
            return
        try:
            with update_preferences() as preferences:
                preferences.last_voice = self._active_voice
                preferences.devices.update(devices)
                if parameters:
                    preferences.voice_parameters.setdefault(get_parameter_key(self._active_voice), {}).update(
                        parameters
                    )
        except RtvcError as error:
            self.preferences_warning = f"changes apply to this run only: {error}"
        else:
            self.preferences_warning = ""
