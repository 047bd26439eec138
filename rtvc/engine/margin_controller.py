"""Chooses the worker's time margin from its measured response times."""

import collections

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.engine.concealment import CONCEALMENT_SECONDS
from rtvc.engine.drift_controller import UPDATE_SECONDS

_HISTORY_LENGTH = 500  # steps: 5 s of 10 ms hops
# Of the history: more late steps than the first raise the margin, and at most the second allow a lower one.
_RAISE_LATE_COUNT, _LOWER_LATE_COUNT = 10, 3
_MAX_MARGIN_SECONDS = 0.02
_LOADING_MARGIN_SECONDS, _LOADING_HOLD_SECONDS = 0.005, 2.5  # a larger rise would be too long to conceal
_MAX_PAUSE_PEAK = 0.003
_PAUSE_TIMEOUT_SECONDS = 10


class MarginController:
    """`seconds` is the time that a step needs after its input callback. It rises at once, and falls in a pause.

    A change of the latency is a splice, which is inaudible in a pause.
    """

    def __init__(self) -> None:
        self.seconds = self._target_seconds = 0.0
        self._response_times = collections.deque([0.0] * _HISTORY_LENGTH, maxlen=_HISTORY_LENGTH)
        self._time = self._loading_end_time = self._settled_time = 0.0

    def reserve_for_loading(self) -> None:
        """Allow for a thread that loads a voice and competes for the GIL, and for the crossfade's second converter."""
        self._loading_end_time = self._time + _LOADING_HOLD_SECONDS
        self.seconds = self._target_seconds = max(self.seconds, _LOADING_MARGIN_SECONDS)

    def record_step(self, response_seconds: float, output_samples: Floats) -> None:
        self._response_times.append(response_seconds)
        if self._target_seconds >= self.seconds:
            self._settled_time = self._time
        elif self._time > self._settled_time + _PAUSE_TIMEOUT_SECONDS or np.abs(output_samples).max() < _MAX_PAUSE_PEAK:
            self.seconds = self._target_seconds

    def update_statistics(self) -> None:
        self._time += UPDATE_SECONDS
        longest = sorted(self._response_times, reverse=True)
        lower_bound = max(
            longest[_RAISE_LATE_COUNT],
            longest[1] - CONCEALMENT_SECONDS / 2,  # one stall is no pattern, but a second must be concealed
            _LOADING_MARGIN_SECONDS if self._time < self._loading_end_time else 0.0,
        )
        target_seconds = max(lower_bound, min(self.seconds, longest[_LOWER_LATE_COUNT]))
        self._target_seconds = min(target_seconds, _MAX_MARGIN_SECONDS)
        self.seconds = max(self.seconds, self._target_seconds)
