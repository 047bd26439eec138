"""Scales each output frame to follow the input's power."""

import math
from typing import NamedTuple

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Doubles, Floats
from rtvc.dsp.fast_math import compute_log_mean_square
from rtvc.dsp.jit import kernel

_TIME_CONSTANT_SECONDS = 0.3  # the stress of a word follows the input, and the level of each phone the exemplars
_DB = math.log(10) / 10  # in log power
# The exemplars of a breath or a whisper are often those of a pause, so away from voiced speech they attenuate less.
_MIN_CORRECTION, _MIN_ISOLATED_CORRECTION, _MAX_GAP_SECONDS = -24 * _DB, -6 * _DB, 0.5
_MAX_LOG_POWER = -12 * _DB


class _LoudnessState(NamedTuple):
    hop_seconds: float
    exemplar_weight: float
    voiced_seconds: Doubles
    unvoiced_seconds: Doubles  # since the last voiced frame
    offset: Doubles  # the input's log power less the exemplars', over recent voiced frames


@kernel
def _set_loudness(
    state: _LoudnessState, envelopes: Floats, f0: Floats, powers: Floats, gains: Floats, gain_db: float
) -> None:
    """Scale each envelope to a blend of the input's log power and the exemplars' level-matched log power.

    Before `gain_db`, the result is at most `exemplar_weight` times 10 dB above the input.
    _MAX_LOG_POWER bounds acoustic feedback.
    """
    for frame in range(len(f0)):
        envelope, peak = envelopes[frame], envelopes[frame].max()
        for k in range(len(envelope)):
            envelope[k] = max(envelope[k] - peak, np.float32(-14))
        normalized_log_power, input_log_power = compute_log_mean_square(envelope), math.log(powers[frame])
        excess = input_log_power - normalized_log_power - 2 * peak
        if f0[frame] > 0:
            state.voiced_seconds[0] = min(state.voiced_seconds[0] + state.hop_seconds, _TIME_CONSTANT_SECONDS)
            state.offset[0] += state.hop_seconds / state.voiced_seconds[0] * (excess - state.offset[0])
            state.offset[0] = max(state.offset[0], excess - 12 * _DB)  # so that hum cannot attenuate later speech
        weight = state.exemplar_weight * (state.voiced_seconds[0] > 0)
        state.unvoiced_seconds[0] = (state.unvoiced_seconds[0] + state.hop_seconds) * (f0[frame] == 0)
        min_correction = _MIN_ISOLATED_CORRECTION if state.unvoiced_seconds[0] > _MAX_GAP_SECONDS else _MIN_CORRECTION
        correction = max(weight * min(state.offset[0] - excess, 10 * _DB), min_correction)
        target_log_power = min(input_log_power + correction + gain_db * _DB, _MAX_LOG_POWER)
        log_gain = np.float32((target_log_power - normalized_log_power) / 2 + math.log(gains[frame] + 1e-12))
        for k in range(len(envelope)):
            envelope[k] += log_gain


class LoudnessMatch(FrameStage):
    """Scales `envelopes` by `speech_powers`, `gate_gains` and the `gain` parameter."""

    def __init__(self, *, hop_seconds: float, exemplar_weight: float) -> None:
        """`exemplar_weight` is that of the exemplars' log power, against the input's."""
        self._hop_seconds, self._exemplar_weight = hop_seconds, exemplar_weight
        self.reset()

    def reset(self) -> None:
        self._state = _LoudnessState(self._hop_seconds, self._exemplar_weight, *np.zeros((3, 1)))

    def process(self, block: FrameBlock) -> FrameBlock:
        gain_db = float(block.parameters.gain)
        _set_loudness(self._state, block.envelopes, block.f0, block.speech_powers, block.gate_gains, gain_db)
        return block
