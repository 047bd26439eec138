"""The worker's step, free of devices and threads, so that it runs the same on a simulated clock."""

import collections
import math
import time
from collections.abc import Sequence
from typing import Protocol

from rtvc.core.array_types import Floats
from rtvc.dsp.downmix import Downmix
from rtvc.engine.callbacks import Clock, InputPort
from rtvc.engine.drift_controller import UPDATE_SECONDS, CallbackIntervalEstimator
from rtvc.engine.margin_controller import MarginController
from rtvc.engine.output_scheduler import InputTiming, OutputScheduler

_HIGH_LOAD_THRESHOLD, _LOW_LOAD_THRESHOLD = 0.6, 0.35  # at which the compute fraction halves and doubles
_MIN_COMPUTE_FRACTION = 0.125
_STARTUP_SECONDS = 1.5  # devices start irregularly, so earlier discontinuities are not counted as dropouts
_MAX_UNREPORTED_BLOCKS = 4096


class BlockProcessor(Protocol):
    compute_fraction: float  # of its full work, in (0, 1]
    block_length: int
    advance_length: int  # by which working in whole blocks shortens the processor's own latency

    def process(self, block: Floats) -> Floats:
        """Take a multiple of `block_length` samples and return as many."""


class Worker:
    def __init__(
        self,
        processor: BlockProcessor,
        input_port: InputPort,
        schedulers: Sequence[OutputScheduler],
        downmix: Downmix,
        *,
        margin_seconds: float,
        clock: Clock = time.perf_counter,
    ) -> None:
        self.processor, self.input_port, self.schedulers = processor, input_port, schedulers
        self.processed_blocks: collections.deque[tuple[Floats, Floats]]  # input and output
        self.processed_blocks = collections.deque(maxlen=_MAX_UNREPORTED_BLOCKS)
        self.load, self.dropout_count, self.margin_controller = 0.0, 0, MarginController()
        self._downmix, self._clock, self._margin_seconds = downmix, clock, margin_seconds
        self._interval = CallbackIntervalEstimator(input_port, margin_seconds)
        self._input_position = self._update_position = 0
        self._alignment = processor.block_length  # divides the block length and every callback's position
        self._allows_waiting = True
        self._busy_seconds, self._dropout_total, self._xrun_count = 0.0, 0, 0

    def step(self) -> None:
        """Process the whole blocks that have arrived."""
        port, block_length = self.input_port, self.processor.block_length
        captured = position, frame_count, captured_time = port.timestamp
        end_position = position - position % block_length
        if (backlog := end_position - self._input_position) <= 0:
            return
        start_time, interval = self._clock(), self._interval.seconds
        port.wakeup_position = end_position + block_length
        max_backlog_seconds = 3 * interval + self._margin_seconds + self.schedulers[0].ring_latency_seconds
        newest_length = frame_count + -frame_count % block_length
        if backlog > max(max_backlog_seconds * port.sample_rate + block_length, newest_length):  # mostly too late
            self._skip_input(backlog - newest_length)
        input_samples = self._downmix.process(port.ring.read(self._input_position, end_position - self._input_position))
        output_samples = self.processor.process(input_samples)
        self._input_position, self._alignment = end_position, math.gcd(self._alignment, position, frame_count)
        timing = InputTiming(
            captured, interval, block_length - self._alignment, self.margin_controller.seconds, self._allows_waiting
        )
        for scheduler in self.schedulers:
            scheduler.schedule(output_samples, end_position, timing)
        end_time = self._clock()
        self.margin_controller.record_step(end_time - captured_time, output_samples)
        self.processed_blocks.append((input_samples, output_samples))
        self._busy_seconds += end_time - start_time
        if (elapsed_seconds := (end_position - self._update_position) / port.sample_rate) >= UPDATE_SECONDS:
            self._update_statistics(elapsed_seconds)

    def _skip_input(self, frame_count: int) -> None:
        self._input_position += frame_count
        for scheduler in self.schedulers:
            scheduler.skip(frame_count)

    def _update_statistics(self, elapsed_seconds: float) -> None:
        self.load, self._busy_seconds = self._busy_seconds / elapsed_seconds, 0.0
        self._update_position = self._input_position
        if self.load > _HIGH_LOAD_THRESHOLD:
            self.processor.compute_fraction = max(self.processor.compute_fraction / 2, _MIN_COMPUTE_FRACTION)
        elif self.load < _LOW_LOAD_THRESHOLD:
            self.processor.compute_fraction = min(self.processor.compute_fraction * 2, 1.0)
        self._interval.update_statistics()
        dropout_total = xrun_count = self.input_port.xrun_count
        for scheduler in self.schedulers:
            scheduler.update_statistics()
            dropout_total += scheduler.writer.discontinuity_count + scheduler.port.xrun_count
        if self._input_position > _STARTUP_SECONDS * self.input_port.sample_rate:
            self.dropout_count += max(dropout_total - self._dropout_total, 0)  # a scheduler may have been removed
            self._allows_waiting &= xrun_count == self._xrun_count  # the wait may have starved another client
        self._dropout_total, self._xrun_count = dropout_total, xrun_count
        self.margin_controller.update_statistics()
