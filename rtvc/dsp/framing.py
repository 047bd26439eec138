"""Divides a stream into hops, keeping enough history for the longest analysis window."""

import math

import numpy as np

from rtvc.core.array_types import Doubles, Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.stage import Stage
from rtvc.dsp.vector_ops import zeros

ANALYSIS_RATE = 16_000
SAMPLES_PER_MS = ANALYSIS_RATE // 1000
HISTORY_SECONDS = 0.08
_DC_CORNER_HZ = 20
_MAX_INPUT_AMPLITUDE = 4.0


@kernel
def _sanitize_samples(out: Floats, samples: Floats, dc_offset: Doubles, coefficient: float) -> None:
    """Zero non-finite samples, clip the rest, and remove the DC offset."""
    for i in range(len(samples)):
        x = min(max(samples[i], -_MAX_INPUT_AMPLITUDE), _MAX_INPUT_AMPLITUDE) if math.isfinite(samples[i]) else 0.0
        dc_offset[0] += coefficient * (x - dc_offset[0]) + 1e-20  # the constant prevents denormals
        out[i] = x - dc_offset[0]


class Framer(Stage[Floats, tuple[Floats, int]]):
    def __init__(self, *, hop_length: int, sample_rate: int = ANALYSIS_RATE) -> None:
        self.hop_length = hop_length
        self._history_length = round(HISTORY_SECONDS * sample_rate)
        self._dc_coefficient = 2 * math.pi * _DC_CORNER_HZ / sample_rate
        self.reset()

    def reset(self) -> None:
        self._buffer, self._dc_offset = zeros(self._history_length), np.zeros(1)

    def process(self, samples: Floats) -> tuple[Floats, int]:
        """Return the signal with its history, and the number of new frames. The last frame ends with the signal."""
        buffered_count = len(self._buffer)
        buffer = np.empty(buffered_count + len(samples), np.float32)
        buffer[:buffered_count] = self._buffer
        _sanitize_samples(buffer[buffered_count:], samples, self._dc_offset, self._dc_coefficient)
        frame_count = (len(buffer) - self._history_length) // self.hop_length
        self._buffer = buffer[frame_count * self.hop_length :]
        return buffer[: self._history_length + frame_count * self.hop_length], frame_count


@kernel
def get_frame_end(signal: Floats, hop_length: int, frame: int, frame_count: int) -> int:
    return len(signal) - (frame_count - 1 - frame) * hop_length


@kernel
def get_window_start(end: int, lookahead: int, length: int) -> int:
    """Centre the window on its frame if the look-ahead allows, and otherwise end it at the newest sample."""
    return min(end - lookahead - length // 2, end - length)
