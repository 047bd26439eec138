"""A PulseAudio or PipeWire stream that is bound to one device.

Through ALSA's plug-ins, the server moves a stream when the default changes or its device disappears, and samples of the
new device arrive before any check could notice. With PA_STREAM_DONT_MOVE, the server ends the stream instead.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from rtvc.audio_io import libpulse
from rtvc.audio_io.device_selection import MissingDeviceError
from rtvc.audio_io.devices import Device
from rtvc.audio_io.thread_priority import CALLBACK_PRIORITY, request_realtime_priority

_FLAGS = libpulse.STREAM_DONT_MOVE | libpulse.STREAM_EARLY_REQUESTS | libpulse.STREAM_AUTO_TIMING_UPDATE
# WirePlumber must neither substitute a device nor restore one that the user once chose in a mixer.
_PROPERTIES = b"node.dont-fallback=true node.dont-move=true state.restore-target=false"
_DEFAULT_PERIOD_FRAMES = 256  # a PipeWire quantum
_BUFFER_PERIODS = 3
_MAX_BACKLOG_SECONDS = 0.25  # of input that the server keeps during a stall


class PulseStream:
    """Has the part of the interface of a `sounddevice` raw stream that rtvc uses, for float32 samples."""

    def __init__(self, device: Device, channels: int, callback: Callable[..., None], buffer_ms: float | None) -> None:
        self.active, self.latency = False, 0.0
        self._device, self._callback, self._frame_bytes = device, callback, 4 * channels
        self._library = libpulse.load_libpulse()
        self._period_frames = (
            round(buffer_ms * device.sample_rate / 1000 / _BUFFER_PERIODS) if buffer_ms else _DEFAULT_PERIOD_FRAMES
        )
        self._period = (ctypes.c_ubyte * (self._period_frames * self._frame_bytes))()
        self._period_view = memoryview(self._period).cast("B")
        self._data_pointer, self._data_size = ctypes.c_void_p(), ctypes.c_size_t()
        self._peek_arguments = ctypes.byref(self._data_pointer), ctypes.byref(self._data_size)
        self._has_xrun = False
        self._c_callbacks: list[Any] = []  # libpulse holds no reference to them
        self._thread = threading.Thread(target=self._run_mainloop, name=f"pulse {device.direction}", daemon=True)
        self._mainloop = self._library.mainloop_new()
        self._context = self._library.context_new(self._library.mainloop_get_api(self._mainloop), b"rtvc")
        self._stream: int | None = None

    def start(self) -> None:
        library = self._library
        library.context_connect(self._context, None, libpulse.CONTEXT_NOAUTOSPAWN, None)
        self._wait_until_ready(library.context_get_state, self._context, libpulse.CONTEXT_READY)
        self._connect_stream()
        self._wait_until_ready(library.stream_get_state, self._stream, libpulse.STREAM_READY)
        if library.stream_get_device_name(self._stream) != self._device.server_name.encode():
            raise MissingDeviceError(f"the sound server offered another device in place of '{self._device.name}'.")
        self.active = True
        self._set_callback("state", libpulse.NotifyCallback(self._deactivate))
        self._set_callback("moved", libpulse.NotifyCallback(self._deactivate))
        self._set_callback("latency_update", libpulse.NotifyCallback(self._update_latency))
        if self._device.direction == "input":
            self._set_callback("read", libpulse.RequestCallback(self._read_fragments))
        else:
            self._set_callback("write", libpulse.RequestCallback(self._write_periods))
            self._set_callback("underflow", libpulse.NotifyCallback(self._flag_xrun))
            self._write_periods(self._stream, library.stream_writable_size(self._stream), None)
        self._thread.start()

    def close(self) -> None:
        if not self._mainloop:
            return
        self._deactivate()
        if self._thread.ident:
            self._thread.join()
        self._library.context_disconnect(self._context)
        if self._stream:
            self._library.stream_unref(self._stream)
        self._library.context_unref(self._context)
        self._library.mainloop_free(self._mainloop)
        self._mainloop = None

    def _wait_until_ready(self, get_state: Callable[[Any], int], handle: Any, ready_state: int) -> None:
        """State 0 is "unconnected", and those above `ready_state` are final."""
        while 0 < (state := get_state(handle) if handle else 0) < ready_state:
            self._library.mainloop_iterate(self._mainloop, 1, None)
        if state != ready_state:
            cause = self._library.strerror(self._library.context_errno(self._context)).decode(errors="replace")
            raise MissingDeviceError(f"cannot open '{self._device.name}' ({cause}).")

    def _connect_stream(self) -> None:
        library, device, period_bytes = self._library, self._device, len(self._period)
        spec = libpulse.SampleSpec(libpulse.SAMPLE_FLOAT32LE, device.sample_rate, self._frame_bytes // 4)
        channel_map, properties = libpulse.ChannelMap(), library.proplist_from_string(_PROPERTIES)
        library.channel_map_init_extend(ctypes.byref(channel_map), spec.channels, libpulse.CHANNEL_MAP_ALSA)
        self._stream = library.stream_new_with_proplist(
            self._context, device.direction.encode(), ctypes.byref(spec), ctypes.byref(channel_map), properties
        )
        library.proplist_free(properties)
        if not self._stream:
            return
        default, name = libpulse.SERVER_DEFAULT, device.server_name.encode()
        if device.direction == "input":
            backlog_bytes = round(_MAX_BACKLOG_SECONDS * device.sample_rate) * self._frame_bytes
            attributes = libpulse.BufferAttributes(backlog_bytes, default, default, default, period_bytes)
            library.stream_connect_record(self._stream, name, ctypes.byref(attributes), _FLAGS)
        else:
            attributes = libpulse.BufferAttributes(
                default, _BUFFER_PERIODS * period_bytes, default, period_bytes, default
            )
            library.stream_connect_playback(self._stream, name, ctypes.byref(attributes), _FLAGS, None, None)

    def _set_callback(self, event: str, c_callback: Any) -> None:
        self._c_callbacks.append(c_callback)
        getattr(self._library, f"stream_set_{event}_callback")(self._stream, c_callback, None)

    def _run_mainloop(self) -> None:
        request_realtime_priority(CALLBACK_PRIORITY)
        self._library.mainloop_run(self._mainloop, None)

    def _deactivate(self, *_: object) -> None:
        self.active = False
        self._library.mainloop_quit(self._mainloop, 0)

    def _flag_xrun(self, *_: object) -> None:
        self._has_xrun = True

    def _update_latency(self, stream: int, _: object) -> None:
        microseconds, is_negative = ctypes.c_uint64(), ctypes.c_int()
        if not self._library.stream_get_latency(stream, ctypes.byref(microseconds), ctypes.byref(is_negative)):
            self.latency = 0.0 if is_negative.value else microseconds.value / 1e6

    def _read_fragments(self, stream: int, byte_count: int, _: object) -> None:
        while byte_count > 0 and self.active and not self._library.stream_peek(stream, *self._peek_arguments):
            if not (size := self._data_size.value):
                return
            is_hole = not self._data_pointer.value
            data = bytes(size) if is_hole else ctypes.string_at(self._data_pointer, size)
            self._library.stream_drop(stream)
            self._callback(data, size // self._frame_bytes, None, is_hole)
            byte_count -= size

    def _write_periods(self, stream: int | None, byte_count: int, _: object) -> None:
        while byte_count > 0 and self.active:  # PulseAudio accepts a surplus and deducts it from its next request
            self._callback(self._period_view, self._period_frames, None, self._has_xrun)
            self._has_xrun = False
            self._library.stream_write(stream, self._period, len(self._period), None, 0, 0)
            byte_count -= len(self._period)
