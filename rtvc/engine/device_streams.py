"""Opens each device of a route at its own settings and runs the worker between them."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable

import numpy as np

from rtvc.audio_io.device_selection import MissingDeviceError
from rtvc.audio_io.devices import WASAPI, Device
from rtvc.audio_io.routing import Route
from rtvc.audio_io.streams import AudioStream, has_common_clock, start_duplex_stream, start_stream
from rtvc.audio_io.thread_priority import WORKER_PRIORITY, request_realtime_priority
from rtvc.core.errors import RtvcError
from rtvc.dsp.downmix import Downmix
from rtvc.engine.callbacks import InputPort, OutputPort, create_duplex_callback
from rtvc.engine.output_scheduler import DriftCompensatingScheduler, OutputScheduler, SharedClockScheduler
from rtvc.engine.worker import BlockProcessor, Worker
from rtvc.settings.schema import Settings

_CALLBACK_TIMEOUT_SECONDS = 1.5
_WORKER_POLL_SECONDS = 0.25
_MONITOR_POLL_SECONDS, _MONITOR_RETRY_SECONDS = 0.2, 1.0


class DeviceStreams:
    def __init__(self, settings: Settings, route: Route, processor: BlockProcessor) -> None:
        self._settings, self._devices = settings, list(route.devices.values())
        source, *sinks = self._devices
        margin_seconds = settings.effective_margin_ms / 1000
        channels = source.get_stream_channels(settings.input_channel or 1)
        downmix = Downmix(
            source.name, channels=channels, sample_rate=source.sample_rate, input_channel=settings.input_channel
        )
        downmix.process(np.zeros((1, channels), np.float32))  # loads the kernel
        self._is_duplex = has_common_clock(source, sinks[0])
        schedulers: list[OutputScheduler] = []
        for sink in sinks:
            port = OutputPort(sink.sample_rate, sink.get_stream_channels())
            if self._is_duplex and not schedulers:
                schedulers.append(SharedClockScheduler(port, (settings.margin_ms or 0) / 1000))
            else:
                schedulers.append(DriftCompensatingScheduler(port, margin_seconds, source.sample_rate))
        input_port = InputPort(source.sample_rate, channels)
        self.worker = Worker(processor, input_port, schedulers, downmix, margin_seconds=margin_seconds)
        self._ports: list[InputPort | OutputPort] = [input_port, *(scheduler.port for scheduler in schedulers)]
        self._streams: list[AudioStream] = []  # one for each port; a duplex stream appears twice
        self._worker_error: Exception | None = None
        self._is_closing = False
        self._step_requested = False
        self._steps: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._start_time = self._step_time = 0.0
        self.has_monitor = "monitor" in route.devices
        if settings.monitor and not self.has_monitor:  # load the kernels now, and not when the monitor returns
            self._create_monitor_scheduler(sinks[0])

    def _create_monitor_scheduler(self, device: Device) -> OutputScheduler:
        port = OutputPort(device.sample_rate, device.get_stream_channels())
        return DriftCompensatingScheduler(port, self._settings.effective_margin_ms / 1000, self._devices[0].sample_rate)

    def start(self) -> None:
        if self._is_duplex:
            source, sink = self._devices[:2]
            input_port, output_port = self.worker.input_port, self.worker.schedulers[0].port
            callback = create_duplex_callback(input_port, output_port)
            channels = input_port.channels, output_port.channels
            self._streams += 2 * [
                start_duplex_stream(source, sink, channels, callback, buffer_ms=self._settings.buffer_ms)
            ]
        for index in range(len(self._streams), len(self._ports)):
            self._streams.append(self._start_port(self._devices[index], self._ports[index]))
        self._start_time = self._step_time = time.perf_counter()
        threading.Thread(target=self._run_worker, name="worker", daemon=True).start()

    def _start_port(self, device: Device, port: InputPort | OutputPort) -> AudioStream:
        buffer_ms, exclusive = self._settings.buffer_ms, self._settings.exclusive
        stream = start_stream(device, port.channels, port.callback, buffer_ms=buffer_ms, exclusive=exclusive)
        if device.api == WASAPI:  # PortAudio passes no xrun flags. An exclusive stream has two buffers.
            port.xrun_interval = 2 * stream.latency
        return stream

    def _run_worker(self) -> None:
        request_realtime_priority(WORKER_PRIORITY)
        try:
            while not self._is_closing:
                try:  # noqa: SIM105
                    self.worker.input_port.wakeups.get(timeout=_WORKER_POLL_SECONDS)
                except queue.Empty:
                    pass
                self.worker.step()
                self._step_time = time.perf_counter()
                if self._step_requested:
                    self._step_requested = False
                    self._steps.put(None)
        except Exception as error:
            self._worker_error = error

    def wait_for_step(self) -> None:
        """Return just after the worker's next step, when holding the GIL delays it least."""
        self._step_requested = True
        with contextlib.suppress(queue.Empty):
            self._steps.get(timeout=_WORKER_POLL_SECONDS)

    def _wait_until_stopped(self, port: InputPort | OutputPort, stream: AudioStream) -> None:
        """Callbacks are awaited for a count of polls, so that a stall of the whole process is not a timeout."""
        idle_seconds = 0.0
        while stream.active and idle_seconds < _CALLBACK_TIMEOUT_SECONDS:
            position = port.timestamp[0]
            time.sleep(_MONITOR_POLL_SECONDS)
            idle_seconds = idle_seconds + _MONITOR_POLL_SECONDS if port.timestamp[0] == position else 0.0

    def supervise_monitor(self, find_monitor: Callable[[], Device]) -> None:
        """Detach the monitor when its device stops, and attach it when it returns. Blocks until `close`."""
        while not self._is_closing:
            if self.has_monitor:
                self._wait_until_stopped(self._ports[2], self._streams[2])
                if self._is_closing:
                    return
                self.worker.schedulers, self.has_monitor = self.worker.schedulers[:1], False
                del self._ports[2]
                with contextlib.suppress(Exception):  # drivers fail in their own ways on a disconnected device
                    self._streams.pop().close()
            time.sleep(_MONITOR_RETRY_SECONDS)
            with contextlib.suppress(RtvcError):
                scheduler = self._create_monitor_scheduler(device := find_monitor())
                self._streams.append(self._start_port(device, scheduler.port))
                self._ports.append(scheduler.port)
                self.worker.schedulers, self.has_monitor = [*self.worker.schedulers, scheduler], True

    def check_health(self) -> None:
        """Raise the exception that ended the worker, or MissingDeviceError if the input or the output has stopped."""
        if self._worker_error:
            raise self._worker_error
        deadline = time.perf_counter() - _CALLBACK_TIMEOUT_SECONDS
        for device, port, stream in zip(self._devices[:2], self._ports[:2], self._streams[:2], strict=True):
            if max(port.timestamp[2], self._start_time) < deadline or not stream.active:
                raise MissingDeviceError(f"'{device.name}' has stopped.")
        if self._step_time < deadline:
            raise TimeoutError("the worker hung")

    def get_latencies_ms(self) -> dict[str, float]:
        """Return each part of the latency outside the converter."""
        scheduler, port = self.worker.schedulers[0], self.worker.input_port
        input_seconds, output_seconds = (
            self._streams[0].latency if self._is_duplex else (stream.latency for stream in self._streams[:2])
        )
        # Negative where the wait for a device's period is also part of the converter's wait for its hop.
        ring_seconds = scheduler.ring_latency_seconds - self.worker.processor.advance_length / port.sample_rate
        return {
            "input device": 1000 * (max(input_seconds, port.timestamp[1] / port.sample_rate) + min(ring_seconds, 0)),
            "rings": 1000 * max(ring_seconds, 0),
            "clock matching": 1000 * scheduler.resampler_latency_seconds,
            "output device": 1000 * output_seconds,
        }

    def close(self) -> None:
        self._is_closing = True
        for stream in self._streams[self._is_duplex :]:
            stream.close()
