"""Keeps an audio process in the desired state: starts it, forwards changes, and restarts it after a failure."""

import dataclasses
import queue
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.engine.messages import DesiredState, Failed, Progress, SetReportInterval, Started, VoiceLoaded
from rtvc.session.audio_process_client import AudioProcessClient
from rtvc.session.input_monitor import InputMonitor
from rtvc.session.recording import SessionRecorder
from rtvc.session.status import SessionState, SessionStatus

type AudioListener = Callable[[Floats, Floats, int], None]  # input samples, output samples, sample rate

# The settings that select the device of each role, and all those that only a new audio process can apply.
_ROLE_SETTINGS = {"input": {"input"}, "output": {"output", "virtual_mic"}, "monitor": {"monitor"}}
_RESTART_SETTINGS = {"input_channel", "latency", "exclusive", "buffer_ms", "margin_ms"}.union(*_ROLE_SETTINGS.values())
_RETRY_SECONDS = 0.5
_MAX_CONSECUTIVE_CRASHES = 3
_CRASH_RESET_SECONDS = 10  # of audio, after which earlier crashes no longer count
_IDLE_REPORT_SECONDS, _LISTENER_REPORT_SECONDS = 0.12, 0.04
_MIN_LEVEL_DB = -100.0
_MIN_F0_SECONDS = 3.0  # of voiced speech, for statistics that are worth keeping


def _compute_level_db(samples: Floats) -> float:
    power = float(samples @ samples) / max(len(samples), 1)
    return round(max(10 * float(np.log10(power + 1e-20)), _MIN_LEVEL_DB), 1)


class Supervisor:
    """Holds the desired state whether or not audio runs. Any thread may call any method.

    After `start`, `state` is "starting", then "running", or "waiting" while a device is unavailable. If it becomes
    "stopped" by itself, `error` says why. `notices` carries messages for the user.
    """

    def __init__(self, desired_state: DesiredState, voice_listener: Callable[[str], None] = lambda _: None) -> None:
        """`voice_listener` is called with the voice when the audio starts, and after each switch."""
        self.desired_state, self._voice_listener = desired_state, voice_listener
        self.state: SessionState = "stopped"
        self.error = ""
        self.notices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.recorder = SessionRecorder()
        self._lock = threading.RLock()
        self._interrupt = threading.Event()  # ends the current audio process
        self._is_stopping = False
        self._thread: threading.Thread | None = None
        self._client: AudioProcessClient | None = None
        self._listeners: list[AudioListener] = []
        self._reset_run_state()

    def _reset_run_state(self) -> None:
        self._pinned_devices: dict[str, str] = {}  # so that no other device replaces one that is unplugged
        self._device_fields: dict[str, Any] = {}
        self._meter_fields: dict[str, Any] = {}
        self._waiting_reason: str | None = None
        self._loaded_voice = self.desired_state.settings.voice
        self._has_run = self._has_run_with_settings = self._is_monitor_missing = False
        self._dropout_count = self._crash_count = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the audio in the background, unless it is started already."""
        if self._is_stopping and self._thread:
            self._thread.join()
        with self._lock:
            if self.state == "stopped":
                self._reset_run_state()
                self.state, self.error, self._is_stopping = "starting", "", False
                self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
                self._thread.start()

    def request_stop(self) -> None:
        with self._lock:
            self._is_stopping = self.state != "stopped"
            self._interrupt.set()

    def stop(self) -> None:
        """Stop the audio and any recording, and wait for the audio process to exit."""
        thread = self._thread
        self.request_stop()
        if thread:
            thread.join()
        self.recorder.stop()

    def wait_until_started(self) -> None:
        """Raise RtvcError if the audio could not start."""
        while self.state == "starting":
            time.sleep(0.02)
        if reason := self.error or self._waiting_reason:
            raise RtvcError(reason)

    def update_state(self, **changes: Any) -> None:
        """Replace fields of `desired_state`. A change of devices restarts the audio process."""
        with self._lock:
            previous = self.desired_state.settings
            self.desired_state = dataclasses.replace(self.desired_state, **changes)
            settings = self.desired_state.settings
            if changed := {name for name in _RESTART_SETTINGS if getattr(settings, name) != getattr(previous, name)}:
                pinned = self._pinned_devices.items()
                self._pinned_devices = {role: device for role, device in pinned if not changed & _ROLE_SETTINGS[role]}
                self._has_run_with_settings = False
                self._interrupt.set()
                if self.state != "stopped":
                    self._set_state("starting")
            if self._client:
                self._client.send(self.desired_state)

    def update_settings(self, changes: Mapping[str, Any]) -> None:
        """Change settings by name. Raise RtvcError for an unknown name or an invalid value."""
        with self._lock:
            self.update_state(settings=self.desired_state.settings.replace_validated(changes))

    def add_audio_listener(self, listener: AudioListener) -> None:
        """`listener` is called on the supervisor's thread, about every 40 ms."""
        with self._lock:
            self._listeners = [*self._listeners, listener]
            self._send_report_interval()

    def remove_audio_listener(self, listener: AudioListener) -> None:
        with self._lock:
            self._listeners = [other for other in self._listeners if other != listener]
            self._send_report_interval()

    def get_status(self) -> SessionStatus:
        with self._lock:
            desired, recording_path = self.desired_state, self.recorder.path
            return SessionStatus(
                state=self.state,
                error=self.error,
                waiting_reason=self._waiting_reason,
                voice=desired.settings.voice,
                preset=desired.preset,
                mute=desired.muted,
                bypass=desired.bypassed,
                recording=str(recording_path) if recording_path else None,
                dropouts=self._dropout_count,
                **desired.settings.get_conversion_parameters(),
                **self._device_fields,
                **self._meter_fields,
            )

    def _set_state(self, state: SessionState, waiting_reason: str | None = None) -> None:
        with self._lock:
            self.state, self._waiting_reason = state, waiting_reason
            if self._meter_fields:
                self._meter_fields |= {"input_db": _MIN_LEVEL_DB, "output_db": _MIN_LEVEL_DB}

    def _send_report_interval(self) -> None:
        if self._client:
            self._client.send(SetReportInterval(_LISTENER_REPORT_SECONDS if self._listeners else _IDLE_REPORT_SECONDS))

    def _supervise(self) -> None:
        try:
            while not self._is_stopping:
                if failure := self._run_audio_process():
                    self._handle_failure(failure)
                    self._interrupt.wait(_RETRY_SECONDS)
        except RtvcError as error:
            self.error = str(error)
        except Exception as error:
            self.error = f"the session failed ({error!r})."
        finally:
            self.recorder.stop()
            self._set_state("stopped")

    def _handle_failure(self, failure: Failed) -> None:
        """Enter the waiting state, or raise RtvcError if a restart would not help."""
        with self._lock:
            if self._interrupt.is_set():
                return
            # A driver may crash the process while its device is disconnected.
            self._crash_count += failure.kind == "crash" and (self.state != "waiting" or self._crash_count > 0)
            awaits_device = failure.kind == "missing_device" and (
                self._has_run or self.desired_state.settings.virtual_mic
            )
            is_retrying = awaits_device or self._has_run_with_settings or self.state == "waiting"
            if not is_retrying or self._crash_count >= _MAX_CONSECUTIVE_CRASHES:
                raise RtvcError(failure.reason)
            if self.state != "waiting":
                self.notices.put(f"{failure.reason} The output is silent; rtvc will resume by itself.")
            self._set_state("waiting", failure.reason)

    def _run_audio_process(self) -> Failed | None:
        """Run one audio process to its end. Return None if it was interrupted by a stop or a change of devices."""
        with self._lock:
            if self._is_stopping:
                return None
            self._interrupt.clear()
            self._loaded_voice = self.desired_state.settings.voice
            client = self._client = AudioProcessClient(self.desired_state, self._pinned_devices)
            self._send_report_interval()
        earlier_dropout_count, audio_seconds = self._dropout_count, 0.0
        try:
            for message in client.receive_messages(self._interrupt):
                match message:
                    case Failed():
                        return message
                    case Started():
                        monitor = InputMonitor(message.sample_rate)
                        self._handle_started(message)
                        self._voice_listener(self._loaded_voice)
                    case VoiceLoaded():
                        self._handle_voice_loaded(message)
                        self._voice_listener(self._loaded_voice)
                    case Progress():
                        self._dropout_count = earlier_dropout_count + message.dropout_count
                        audio_seconds += self._handle_progress(message, monitor)
                        if audio_seconds > _CRASH_RESET_SECONDS:
                            self._crash_count = 0
            return None
        finally:
            with self._lock:
                self._client = None
            client.close()

    def _handle_started(self, started: Started) -> None:
        with self._lock:
            if self._interrupt.is_set():  # the devices belong to superseded settings
                return
            input_label, *output_labels = started.device_labels.values()
            self._pinned_devices = self._pinned_devices | started.device_identifiers  # a monitor may be absent
            self._device_fields = {"input": input_label, "outputs": output_labels, "sample_rate": started.sample_rate}
            microphone = started.virtual_microphone_name
            route = f"'{input_label}' to " + (
                f"the microphone '{microphone}'" if microphone else f"'{output_labels[0]}'"
            )
            reminder = "" if self._has_run else " Wear headphones: speakers feed back into the microphone."
            self.notices.put(f"{'Resumed:' if self._has_run_with_settings else 'Converting'} {route}.{reminder}")
            self._has_run = self._has_run_with_settings = True
            self._set_state("running")

    def _handle_voice_loaded(self, message: VoiceLoaded) -> None:
        with self._lock:
            if not message.error:
                self._loaded_voice = message.voice
                return
            self.notices.put(message.error)
            if message.voice == self.desired_state.settings.voice:
                self.update_settings({"voice": self._loaded_voice})

    def _track_f0_statistics(self, progress: Progress) -> None:
        with self._lock:
            statistics, is_current = (
                progress.f0_statistics,
                progress.pitch_reset_count == self.desired_state.pitch_reset_count,
            )
            if statistics and statistics.seconds >= _MIN_F0_SECONDS and is_current:
                self.desired_state = dataclasses.replace(self.desired_state, f0_statistics=statistics)

    def _track_monitor(self, progress: Progress) -> None:
        monitor = self.desired_state.settings.monitor
        if (
            (is_missing := not progress.has_monitor) != self._is_monitor_missing
            and monitor
            and not self._interrupt.is_set()
        ):
            self._is_monitor_missing = is_missing
            condition = "is not connected. The output continues without it" if is_missing else "is connected"
            self.notices.put(f"The monitor '{monitor}' {condition}.")

    def _handle_progress(self, progress: Progress, monitor: InputMonitor) -> float:
        """Return the duration of the audio in `progress`, in seconds."""
        input_samples = np.frombuffer(progress.input_samples, np.float32)
        output_samples = np.frombuffer(progress.output_samples, np.float32)
        self._meter_fields = {
            "input_db": _compute_level_db(input_samples),
            "output_db": _compute_level_db(output_samples),
            "delay_ms": round(sum(progress.latencies_ms.values()), 1),
            "delays_ms": progress.latencies_ms,
            "load": round(progress.load, 3),
            "concealed_blocks": progress.concealed_count,
            "effort": progress.compute_fraction,
        }
        self._track_f0_statistics(progress)
        self._track_monitor(progress)
        if progress.solver_error and self.desired_state.settings.solver != "cpu":
            self.notices.put(progress.solver_error)
            self.update_settings({"solver": "cpu"})
        if warning := monitor.analyse_block(input_samples):
            self.notices.put(warning)
        try:
            self.recorder.write(output_samples, monitor.sample_rate)
        except RtvcError as error:
            self.notices.put(str(error))
        for listener in self._listeners:
            listener(input_samples, output_samples, monitor.sample_rate)
        return len(input_samples) / monitor.sample_rate
