"""Continues a signal by repeating its last pitch period, as packet-loss concealment does."""

import math

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import copy, dot, zeros

CONCEALMENT_SECONDS = 0.006  # of continuation at full level
_TEMPLATE_SECONDS = 0.004
_MIN_LAG_SECONDS, _MAX_LAG_SECONDS = 0.004, 0.0167  # a shorter period is repeated in multiples
_OFFSET_DECAY = 0.95  # per sample
_MIN_ENERGY = 1e-12


@kernel
def _append_continuation(out: Floats, block: Floats, history: Floats, gains: Floats, length: int, min_lag: int) -> None:
    """Fill `out` with `block` and len(gains) further samples. The last `length` samples select the lag."""
    end, new_count = len(history) - len(gains), min(len(block), len(history) - len(gains))
    copy(history[: end - new_count], history[new_count:end])
    copy(history[end - new_count : end], block[len(block) - new_count :])
    template = history[end - length : end]
    best_score, best_lag, best_energy = -math.inf, min_lag, _MIN_ENERGY
    energy: float = np.float64(_MIN_ENERGY)
    for i in range(end - length - min_lag + 1, end - min_lag + 1):
        energy += np.float64(history[i]) ** 2
    for lag in range(min_lag, end - length + 1):
        start = end - length - lag
        energy = max(energy + np.float64(history[start]) ** 2 - np.float64(history[start + length]) ** 2, _MIN_ENERGY)
        correlation = dot(template, history[start : start + length])
        if correlation * abs(correlation) > best_score * energy:
            best_score, best_lag, best_energy = float(correlation * abs(correlation) / energy), lag, energy
    gain = min(math.sqrt(dot(template, template) / best_energy), 1.0)
    offset = history[end - 1] - gain * history[end - 1 - best_lag]  # removes the step at the join
    copy(out[: len(block)], block)
    for i in range(len(gains)):
        offset *= _OFFSET_DECAY
        history[end + i] = min(max(gain * history[end + i - best_lag] + offset, -1.0), 1.0)
        out[len(block) + i] = history[end + i] * gains[i]


class Concealer:
    def __init__(self, sample_rate: int, fade_out_gains: Floats) -> None:
        self.length = round(CONCEALMENT_SECONDS * sample_rate)
        gains = np.concatenate([np.ones(self.length, np.float32), fade_out_gains])
        history = zeros(round((_MAX_LAG_SECONDS + _TEMPLATE_SECONDS) * sample_rate) + len(gains))
        self.history = history[: -len(gains)]  # the samples before the next block; set them after a seek
        self._added_count = len(gains)
        self._state = history, gains, round(_TEMPLATE_SECONDS * sample_rate), round(_MIN_LAG_SECONDS * sample_rate)
        self.extend_block(zeros(0))  # loads the kernel

    def extend_block(self, block: Floats) -> Floats:
        """Return `block`, then `length` samples that continue it, then their fade-out."""
        out = np.empty(len(block) + self._added_count, np.float32)
        _append_continuation(out, block, *self._state)
        return out
