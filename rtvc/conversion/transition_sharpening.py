"""Restores the speed of spectral transitions, which the analysis windows and the mix both blur."""

import math

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Floats
from rtvc.dsp.fast_math import compute_log_mean_square
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import zeros

_STRENGTH = 0.2  # of the change since the last frame; above about 0.4 the overshoot is audible
_ADVANCE_SECONDS = 0.001  # measured
_MAX_LEVEL_CHANGE = 1.5  # in log magnitude, so that an onset overshoots by under 3 dB


@kernel
def _sharpen_transitions(previous_shape: Floats, previous_level: Floats, envelopes: Floats) -> None:
    for envelope in envelopes:
        level, weight, level_change = np.float32(0.5) * compute_log_mean_square(envelope), np.float32(0), 0.0
        if not math.isnan(previous_level[0]):
            weight = np.float32(_STRENGTH)
            level_change = min(max(level - previous_level[0], -_MAX_LEVEL_CHANGE), _MAX_LEVEL_CHANGE)
        for k in range(len(envelope)):
            shape = envelope[k] - level
            envelope[k], previous_shape[k] = shape + weight * (shape - previous_shape[k]), shape
        offset = np.float32(level + weight * level_change - 0.5 * compute_log_mean_square(envelope))
        for k in range(len(envelope)):
            envelope[k] += offset
        previous_level[0] = level


class TransitionSharpening(FrameStage):
    """Extrapolates the shape and the level of `envelopes` along their last change, which also advances them."""

    def __init__(self, *, bins: int) -> None:
        self._bins, self.latency_seconds = bins, -_ADVANCE_SECONDS
        self.reset()

    def reset(self) -> None:
        self._previous_shape, self._previous_level = zeros(self._bins), np.full(1, np.nan, np.float32)

    def process(self, block: FrameBlock) -> FrameBlock:
        _sharpen_transitions(self._previous_shape, self._previous_level, block.envelopes)
        return block
