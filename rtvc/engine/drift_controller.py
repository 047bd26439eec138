"""Estimators of the devices' timing: clock drift, and the interval between callbacks."""

import collections
import statistics

from rtvc.engine.callbacks import Port
from rtvc.engine.ring_buffer import RING_SECONDS

UPDATE_SECONDS = 0.25  # between updates of all statistics
_MAX_DRIFT = 0.002
_PROPORTIONAL_GAIN, _INTEGRAL_GAIN = 0.25, 0.015  # critically damped, with a time constant of 8 s
_HISTORY_LENGTH = 12
_MIN_JITTER_TOLERANCE_SECONDS = 0.003
_BURST_HEADROOM = 1.25


class DriftController:
    """A PI controller from the latency error to the factor on the resampling ratio."""

    def __init__(self) -> None:
        self.ratio_correction, self._drift = 1.0, 0.0

    def update(self, error_seconds: float) -> None:
        self._drift = min(max(self._drift + _INTEGRAL_GAIN * UPDATE_SECONDS * error_seconds, -_MAX_DRIFT), _MAX_DRIFT)
        self.ratio_correction = 1 - self._drift - _PROPORTIONAL_GAIN * error_seconds


class CallbackIntervalEstimator:
    """Estimates the time between a device's deliveries. A sound server may call back in bursts, with pauses between."""

    def __init__(self, port: Port, margin_seconds: float) -> None:
        self._port, self._margin_seconds = port, margin_seconds
        self._block_seconds = self._burst_seconds = 0.0
        self._max_intervals = collections.deque([0.0] * 3, maxlen=_HISTORY_LENGTH)
        self._frame_counts: collections.deque[int] = collections.deque(maxlen=_HISTORY_LENGTH)

    @property
    def seconds(self) -> float:
        return max(self._block_seconds or self._port.timestamp[1] / self._port.sample_rate, self._burst_seconds)

    def update_statistics(self) -> None:
        """The medians reject single stalls and the hysteresis rejects jitter, so that the latency stays constant."""
        port = self._port
        self._max_intervals.append(port.max_interval)
        port.max_interval = 0.0
        self._frame_counts.append(port.timestamp[1])
        self._block_seconds = statistics.median_high(self._frame_counts) / port.sample_rate
        interval = statistics.median_low(self._max_intervals)
        tolerance = max(min(self._block_seconds, self._margin_seconds), _MIN_JITTER_TOLERANCE_SECONDS)
        if interval > (self._burst_seconds or self._block_seconds + tolerance):
            self._burst_seconds = min(_BURST_HEADROOM * interval, RING_SECONDS / 8)
        elif interval < max(self._burst_seconds / 3, self._block_seconds + tolerance / 2):
            self._burst_seconds = 0.0
