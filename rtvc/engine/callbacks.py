"""The device callbacks.

The contract: a callback copies samples to or from its ring, records the time and returns. It never converts or
prints. Only a duplex callback waits for the worker, and for less than a period.
"""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from rtvc.engine.ring_buffer import RING_SECONDS, RingBuffer

type Clock = Callable[[], float]
# The position after the latest callback, its frame count and its time: one object, so that updates are atomic.
type CallbackTimestamp = tuple[int, int, float]

_MAX_PERIOD_GROWTH = 1.05  # a callback that comes later than this after the previous cycle's start is late


class Port:
    def __init__(self, sample_rate: int, channels: int, clock: Clock = time.perf_counter) -> None:
        self.sample_rate, self.channels, self._clock = sample_rate, channels, clock
        self.ring = RingBuffer(RING_SECONDS * sample_rate, channels)
        self.timestamp: CallbackTimestamp = 0, 0, clock()
        self.max_interval = 0.0  # seconds between callbacks, since the worker last cleared it
        self.xrun_interval = math.inf  # a longer interval is an xrun, for drivers that report none
        self.xrun_count = 0

    def _advance(self, frame_count: int, status: Any) -> int:
        """Record a callback and return the position at which it starts."""
        position, _, previous_time = self.timestamp
        now = self._clock()
        interval = now - previous_time
        if interval > self.max_interval:  # noqa: PLR1730
            self.max_interval = interval
        if status or interval > self.xrun_interval:
            self.xrun_count += 1
        self.timestamp = position + frame_count, frame_count, now
        return position


class InputPort(Port):
    def __init__(self, sample_rate: int, channels: int, clock: Clock = time.perf_counter) -> None:
        super().__init__(sample_rate, channels, clock)
        self.wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.wakeup_position = 0  # the worker has nothing to do until the input reaches it

    def callback(self, buffer: Any, frame_count: int, times: Any, status: Any) -> None:
        self.ring.write_bytes(self.timestamp[0], buffer, frame_count)
        if self._advance(frame_count, status) + frame_count >= self.wakeup_position:
            self.wakeups.put(None)


class OutputPort(Port):
    """Advances whether or not the worker has kept up, so that latency cannot accumulate. Missing frames are zeros."""

    def __init__(self, sample_rate: int, channels: int, clock: Clock = time.perf_counter) -> None:
        super().__init__(sample_rate, channels, clock)
        self.final_end = 0  # the position up to which the ring holds final output
        self.valid_end = 0  # the same, with the provisional output that follows it
        self.lock = threading.Lock()  # held to write a block, so that it is either in time or known to be late
        self.wait_seconds = 0.0  # from the start of its cycle, for which a duplex callback waits for final output
        self._is_waiting = False
        self._writes: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wait_for_output(self, end_position: int, start_time: float) -> None:
        self._is_waiting = True
        while self.final_end < end_position and (timeout := start_time + self.wait_seconds - self._clock()) > 0:
            with contextlib.suppress(queue.Empty):
                self._writes.get(timeout=timeout)
        self._is_waiting = False

    def notify_callback(self) -> None:
        if self._is_waiting:
            self._writes.put(None)

    def callback(self, buffer: Any, frame_count: int, times: Any, status: Any) -> None:
        with self.lock:
            position = self._advance(frame_count, status)
            if (valid_count := self.valid_end - position) >= frame_count:
                buffer[:] = self.ring.read_bytes(position, frame_count)
            else:
                buffer[:] = bytes(self.ring.read_bytes(position, max(valid_count, 0))).ljust(len(buffer), b"\0")


def create_duplex_callback(input_port: InputPort, output_port: OutputPort) -> Callable[..., None]:
    cycle_start_time = 0.0

    def callback(input_buffer: Any, output_buffer: Any, frame_count: int, times: Any, status: Any) -> None:
        nonlocal cycle_start_time
        input_port.callback(input_buffer, frame_count, times, status)
        end_position, _, now = input_port.timestamp
        period_seconds = frame_count / input_port.sample_rate
        # The next cycle is on time even if this callback is late, so the lateness counts against the wait.
        cycle_start_time += _MAX_PERIOD_GROWTH * period_seconds
        if not 0 < now - cycle_start_time < period_seconds:
            cycle_start_time = now
        if output_port.final_end < end_position:
            output_port.wait_for_output(end_position, cycle_start_time)
        output_port.callback(output_buffer, frame_count, times, None)

    return callback
