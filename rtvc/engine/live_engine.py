"""The running audio process: applies the desired state to the processor, and reports to the supervisor."""

import contextlib
import ctypes
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import NoReturn

from rtvc.audio_io.devices import Device
from rtvc.audio_io.routing import Route, save_last_microphone
from rtvc.audio_io.thread_priority import CONTROL_PRIORITY, request_realtime_priority
from rtvc.core.errors import RtvcError
from rtvc.core.garbage_collection import freeze_gc_for_realtime
from rtvc.engine.converter_loader import has_decoded_copies, load_cached_voice, load_converter
from rtvc.engine.device_streams import DeviceStreams
from rtvc.engine.messages import DesiredState, Progress, SetReportInterval, Started, VoiceLoaded
from rtvc.engine.processor import Processor
from rtvc.settings.schema import ConversionParameters
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.blend_syntax import is_reweighting

_MAX_CONSECUTIVE_FAILURES = 3  # of the health check; the first after a stall of the whole process always fails
_FADE_OUT_SECONDS = 0.06
_CLOSE_TIMEOUT_SECONDS = 0.5


def _release_free_memory() -> None:
    """Return to the system what loading freed. Only glibc has this function, and only it keeps so much."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


class LiveEngine:
    def __init__(
        self, connection: Connection, state: DesiredState, route: Route, find_monitor: Callable[[], Device]
    ) -> None:
        """`find_monitor` raises RtvcError while the monitor device is disconnected."""
        self._find_monitor = find_monitor
        self._connection, self._state, self._route = connection, state, route
        self._sample_rate = route.devices["input"].sample_rate
        self._send_lock, self._loader, self._report_seconds = threading.Lock(), ThreadPoolExecutor(1), 0.1
        converter = load_converter(state.settings, self._sample_rate, state.f0_statistics)
        while connection.poll():  # a mute that was sent during loading must hold from the first sample
            if isinstance(message := connection.recv(), DesiredState):
                state = message
            else:
                self._report_seconds = message.seconds
        self._processor = Processor(converter, muted=state.muted, bypassed=state.bypassed, aligned=True)
        self._streams = DeviceStreams(self._state.settings, route, self._processor)
        self._apply_state(state)

    def run(self) -> NoReturn:
        """Report until a device stops or the worker fails, and then raise."""
        devices = self._route.devices
        if self._state.settings.virtual_mic:
            save_last_microphone(devices["input"])
        freeze_gc_for_realtime()
        _release_free_memory()
        self._reserve_for_decoding(self._state.settings.voice)  # the session is about to write the copies
        self._streams.start()
        request_realtime_priority(CONTROL_PRIORITY)  # a thread that is preempted with the GIL blocks the callbacks
        labels = {role: device.label for role, device in devices.items()}
        identifiers = {role: device.identifier for role, device in devices.items()}
        self._send(Started(labels, identifiers, self._sample_rate, self._route.virtual_microphone_name))
        threading.Thread(target=self._receive_messages, daemon=True).start()
        if self._state.settings.monitor:
            threading.Thread(target=self._streams.supervise_monitor, args=[self._find_monitor], daemon=True).start()
        failure_count = 0
        while True:
            time.sleep(self._report_seconds)
            self._streams.wait_for_step()
            self._report_progress()
            try:
                self._streams.check_health()
                failure_count = 0
            except Exception:
                if (failure_count := failure_count + 1) == _MAX_CONSECUTIVE_FAILURES:
                    raise

    def _send(self, message: object) -> None:
        with self._send_lock, contextlib.suppress(OSError):  # `_receive_messages` handles a closed pipe
            self._connection.send(message)

    def _receive_messages(self) -> None:
        """When the supervisor closes the pipe, fade out and end the process, even if a driver hangs on closing."""
        with contextlib.suppress(EOFError, OSError):
            while True:
                match message := self._connection.recv():
                    case DesiredState():
                        self._apply_state(message)
                    case SetReportInterval(seconds):
                        self._report_seconds = seconds
        self._processor.muted = True
        time.sleep(_FADE_OUT_SECONDS)
        threading.Timer(_CLOSE_TIMEOUT_SECONDS, os._exit, [0]).start()
        self._streams.close()
        os._exit(0)

    def _apply_state(self, state: DesiredState) -> None:
        processor, previous, self._state = self._processor, self._state, state
        processor.muted, processor.bypassed = state.muted, state.bypassed
        processor.parameters = ConversionParameters(**state.settings.get_conversion_parameters())
        if state.pitch_reset_count != previous.pitch_reset_count:
            processor.pitch_reset_requested = True
        self._pitch_reset_count = state.pitch_reset_count
        if (state.settings.voice, state.voice_revision) != (previous.settings.voice, previous.voice_revision):
            if not is_reweighting(previous.settings.voice, state.settings.voice):
                self._streams.worker.margin_controller.reserve_for_loading()
            self._loader.submit(self._switch_voice, state.settings.voice)
        if state.prefetch_voice != previous.prefetch_voice:
            self._loader.submit(self._prefetch_voice, state.prefetch_voice)

    def _reserve_for_decoding(self, voice: str) -> None:
        if not has_decoded_copies(voice):
            self._streams.worker.margin_controller.reserve_for_loading()

    def _prefetch_voice(self, voice: str) -> None:
        """An exception stays in the unread future; switching to the voice reports it."""
        if voice == self._state.prefetch_voice:
            self._reserve_for_decoding(voice)
            load_cached_voice(voice)

    def _switch_voice(self, voice: str) -> None:
        if voice != (settings := self._state.settings).voice:  # superseded while it was queued
            return
        try:
            if self._processor.adopt_blend_weights(load_cached_voice(voice)):
                self._send(VoiceLoaded(voice))
                return
            self._processor.switch_converter(load_converter(settings, self._sample_rate, self._state.f0_statistics))
            self._send(VoiceLoaded(voice))
        except (RtvcError, MemoryError) as error:
            self._send(VoiceLoaded(voice, str(error) or f"{voice} does not fit in memory."))
        _release_free_memory()

    def _get_f0_statistics(self) -> LogF0Statistics | None:
        converter = self._processor.converter
        if converter.voice.source_pitch or self._processor.pitch_reset_requested:
            return None
        try:
            return converter.get_f0_statistics()
        except ValueError, ZeroDivisionError:  # the worker was halfway through restarting the estimate
            return None

    def _report_progress(self) -> None:
        worker, converter = self._streams.worker, self._processor.converter
        if not (blocks := [worker.processed_blocks.popleft() for _ in range(len(worker.processed_blocks))]):
            return
        input_blocks, output_blocks = zip(*blocks, strict=True)
        progress = Progress(
            input_samples=b"".join(input_blocks),
            output_samples=b"".join(output_blocks),
            latencies_ms=self._streams.get_latencies_ms() | converter.latencies_ms,
            load=worker.load,
            compute_fraction=self._processor.compute_fraction,
            dropout_count=worker.dropout_count,
            concealed_count=worker.schedulers[0].writer.concealed_count,
            solver_error=converter.solver_factory.error_message,
            pitch_reset_count=self._pitch_reset_count,
            f0_statistics=self._get_f0_statistics(),
            has_monitor=self._streams.has_monitor,
        )
        self._send(progress)
