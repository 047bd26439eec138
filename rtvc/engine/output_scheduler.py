"""Keeps an output a constant time behind the input, although the worker may be late and the clocks may differ."""

import math
import statistics
from abc import ABC, abstractmethod
from typing import NamedTuple

from rtvc.core.array_types import Floats
from rtvc.dsp.resampling import Resampler
from rtvc.engine.callbacks import CallbackTimestamp, OutputPort
from rtvc.engine.drift_controller import CallbackIntervalEstimator, DriftController
from rtvc.engine.output_writer import OutputWriter
from rtvc.engine.ring_buffer import RING_SECONDS

_MAX_DRIFT_ERROR_SECONDS = 0.004  # a larger error means lost samples, and is corrected by a jump
_WAIT_FRACTION = (
    0.7  # of a period, by which a waiting duplex callback must return; at 0.85 JACK's other clients overrun
)
_RETURN_SECONDS = 0.0002  # from its timeout to its return
_JITTER_SECONDS = 0.002  # allowed for separate devices' callbacks; their margin also grows in steps of this size


class InputTiming(NamedTuple):
    captured: CallbackTimestamp  # the latest input callback
    interval_seconds: float  # between input deliveries
    gathering_frames: int  # the longest that a sample waits for the rest of its block, after its own callback
    response_seconds: float  # that the worker needs from an input callback to its output
    allows_waiting: bool  # whether a duplex callback may wait for the worker


class OutputScheduler(ABC):
    """The worker's end of an `OutputPort`."""

    resampler_latency_seconds = 0.0

    def __init__(self, port: OutputPort, margin_seconds: float) -> None:
        """The worker gets at least `margin_seconds` for a block, and more if its response time requires it."""
        self.port, self.writer, self._margin_seconds = port, OutputWriter(port), margin_seconds
        self.ring_latency_seconds = 0.0  # from a sample's position in the input to its position in the output

    @abstractmethod
    def schedule(self, block: Floats, end_position: int, timing: InputTiming) -> None:
        """Write `block`, which ends at `end_position` of the input stream."""

    @abstractmethod
    def skip(self, input_frame_count: int) -> None:
        """Account for input that the worker dropped."""

    @abstractmethod
    def update_statistics(self) -> None: ...


class SharedClockScheduler(OutputScheduler):
    """For the output of a duplex stream, whose positions equal the input's. It needs no resampler.

    A margin that fits within the callback's wait adds no latency. Any other is rounded up to whole periods, and the
    callback then never waits: concealing a late block is better than an xrun, which affects every client.
    """

    def schedule(self, block: Floats, end_position: int, timing: InputTiming) -> None:
        port, period = self.port, round(timing.interval_seconds * self.port.sample_rate)
        is_regular = period == timing.captured[1]  # callbacks in a burst have less than a period each
        max_wait_seconds = _WAIT_FRACTION * timing.interval_seconds - _RETURN_SECONDS
        margin_seconds = max(self._margin_seconds, timing.response_seconds)
        waits = timing.allows_waiting and is_regular and margin_seconds <= max_wait_seconds
        port.wait_seconds = max_wait_seconds if waits else 0.0
        period_count = 0 if waits else max(math.ceil(margin_seconds / timing.interval_seconds), 1)
        latency_frames = timing.gathering_frames + period * period_count
        self.ring_latency_seconds = latency_frames / port.sample_rate
        if (position := end_position - len(block) + latency_frames) != self.writer.position:
            self.writer.seek(position)
        self.writer.write(block)

    def skip(self, input_frame_count: int) -> None:
        """Do nothing: the next block's position shows the gap."""

    def update_statistics(self) -> None:
        """Do nothing: there is no drift."""


class DriftCompensatingScheduler(OutputScheduler):
    """For an output with a clock of its own. One resampler converts the rate and absorbs the drift."""

    def __init__(self, port: OutputPort, margin_seconds: float, input_rate: int) -> None:
        super().__init__(port, margin_seconds)
        self._input_rate = input_rate
        self._resampler = Resampler(input_rate, port.sample_rate, adjustable=True)
        self.resampler_latency_seconds = self._resampler.latency_seconds
        self._controller, self._interval = DriftController(), CallbackIntervalEstimator(port, margin_seconds)
        self._latencies: list[float] = []
        self._input_block_seconds = self._target_seconds = self._jump_seconds = self._reserve_seconds = 0.0
        self._invalid_count = 0  # samples in which the resampler will join the two sides of a skip

    def schedule(self, block: Floats, end_position: int, timing: InputTiming) -> None:
        played_position, played_count, played_time = self.port.timestamp
        if not played_count:
            return
        captured_position, captured_count, captured_time = timing.captured
        writer, sample_rate = self.writer, self.port.sample_rate
        block = self._resampler.process(block, self._controller.ratio_correction)
        self._input_block_seconds = captured_count / self._input_rate
        step_count = max(math.ceil((timing.response_seconds - self._margin_seconds) / _JITTER_SECONDS) + 1, 0)
        gathering_seconds = timing.gathering_frames / self._input_rate
        reserve_seconds = gathering_seconds + self._margin_seconds + step_count * _JITTER_SECONDS
        if reserve_seconds != self._reserve_seconds:  # a planned change, which the drift controller must not see
            self._jump_seconds -= reserve_seconds - self._reserve_seconds
            self._reserve_seconds, self._latencies = reserve_seconds, []
        self._target_seconds = timing.interval_seconds + self._interval.seconds + reserve_seconds
        # The position of `block` if the sample just captured were the next to be played.
        end_seconds = captured_time - played_time + (end_position - captured_position) / self._input_rate
        origin = played_position - played_count + round(end_seconds * sample_rate) - len(block)
        if writer.position is None or abs(writer.position - origin) > RING_SECONDS * sample_rate / 2:
            writer.discontinuity_count += (writer.position or origin) > origin  # a jump back leaves no gap to count
            writer.seek(origin + round(self._target_seconds * sample_rate))
        elif self._jump_seconds:
            writer.seek(writer.position - round(self._jump_seconds * sample_rate))
        assert writer.position is not None
        self._jump_seconds = 0.0
        self._latencies.append((writer.position - origin) / sample_rate)
        self._invalid_count = max(self._invalid_count - writer.write(block, self._invalid_count), 0)

    def skip(self, input_frame_count: int) -> None:
        if self.writer.position is not None:
            self.writer.seek(self.writer.position + round(input_frame_count * self.port.sample_rate / self._input_rate))
            self._invalid_count = round(2 * self.resampler_latency_seconds * self.port.sample_rate)

    def update_statistics(self) -> None:
        self._interval.update_statistics()
        if not self._latencies:
            return
        latency_seconds = statistics.median(self._latencies)
        self._latencies.clear()
        self.ring_latency_seconds = max(latency_seconds - self._input_block_seconds, 0)
        if abs(error_seconds := latency_seconds - self._target_seconds) > _MAX_DRIFT_ERROR_SECONDS:
            self._jump_seconds = error_seconds
            self.writer.discontinuity_count += error_seconds > 0  # likewise a jump back
        else:
            self._controller.update(error_seconds)
