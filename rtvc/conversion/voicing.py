"""The voicing decision and the F0 contour, from the pitch tracker and the exemplars. An `octave` is log2(F0 / Hz)."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Doubles, Floats
from rtvc.dsp.jit import kernel

_MAX_EXTENSION_SECONDS = 0.3  # after clear voicing, for which the exemplars may extend it
_EXEMPLAR_WEIGHT = 0.8  # of the voiced fraction, against the tracker's margin
_MIN_VOICED_FRACTION = 0.3  # below this, voicing needs a correspondingly larger margin
# Below this F0, a frame near the power floor is mains hum, which the tracker finds in every pause and weak consonant.
MAX_HUM_HZ, _HUM_POWER_RATIO, _HUM_MARGIN = 68.0, 16.0, -0.2
_HUM_TOLERANCE_HZ = 0.7
_MIN_FLOOR_POWER, _FLOOR_RISE_SECONDS, _PEAK_DECAY_SECONDS = 1e-7, 1.5, 0.03
# This much of vowels without one frame above the margin is a whisper, whose stray periodic frames are formants.
_WHISPER_SECONDS, _STRONG_MARGIN, _VOWEL_FRACTION = 0.3, 0.25, 0.7
# A jump from an established contour is an octave error unless it persists. The limit is larger across a consonant.
_JUMP_OCTAVES, _GAP_JUMP_OCTAVES, _GAP_SECONDS, _JUMP_CONFIRMATION_SECONDS = 0.35, 0.6, 0.05, 0.035


class _VoicingState(NamedTuple):
    hop_seconds: float
    octave: Doubles  # the output's
    seconds_since_clear: Doubles
    contour_seconds: Doubles  # of clear voicing since the last jump
    jump_seconds: Doubles  # for which a jump has been ignored
    whisper_seconds: Doubles
    peak_power: Doubles
    floor_power: Doubles
    hum_hz: Doubles  # as last found in a pause


@kernel
def _detect_hum(state: _VoicingState, hz: float, power: float) -> bool:
    """The peak bridges the gaps between the pulses of vocal fry, which shares the range."""
    state.peak_power[0] = max(power, state.peak_power[0] * (1 - state.hop_seconds / _PEAK_DECAY_SECONDS))
    risen_floor = state.floor_power[0] * (1 + state.hop_seconds / _FLOOR_RISE_SECONDS)
    state.floor_power[0] = max(min(power, risen_floor), _MIN_FLOOR_POWER)
    if hz < MAX_HUM_HZ and state.peak_power[0] < _HUM_POWER_RATIO * state.floor_power[0]:
        state.hum_hz[0] = hz
    return bool(abs(hz - state.hum_hz[0]) < _HUM_TOLERANCE_HZ)  # the same hum also lies under loud fricatives


@kernel
def _follow_clear_frame(state: _VoicingState, octave: float) -> None:
    distance, gap_seconds = abs(octave - state.octave[0]), state.seconds_since_clear[0]
    is_established = state.contour_seconds[0] > _JUMP_CONFIRMATION_SECONDS and gap_seconds < _MAX_EXTENSION_SECONDS
    if is_established and distance > (_JUMP_OCTAVES if gap_seconds < _GAP_SECONDS else _GAP_JUMP_OCTAVES):
        state.jump_seconds[0] += state.hop_seconds
        if state.jump_seconds[0] < _JUMP_CONFIRMATION_SECONDS:
            return
    state.contour_seconds[0] = state.contour_seconds[0] * (distance < _JUMP_OCTAVES) + state.hop_seconds
    state.jump_seconds[0] = state.seconds_since_clear[0] = 0
    state.octave[0] = octave


@kernel
def _decide_voicing(
    state: _VoicingState,
    f0_candidates_hz: Floats,
    voicing_margins: Floats,
    powers: Floats,
    voiced_fractions: Floats,
    f0: Floats,
) -> None:
    """Fill `f0`. Where the tracker's margin is small, the voiced fraction of the activations decides.

    That extends a vowel through creak and rejects hum. Extension needs recent clear voicing, so whispers stay unvoiced.
    """
    for frame in range(len(f0)):
        state.seconds_since_clear[0] += state.hop_seconds
        hz, margin, fraction = f0_candidates_hz[frame], voicing_margins[frame], voiced_fractions[frame]
        if _detect_hum(state, hz, powers[frame]):
            margin = min(margin, _HUM_MARGIN)
        if margin > (0 if hz < MAX_HUM_HZ else _STRONG_MARGIN):
            state.whisper_seconds[0] = 0
        elif fraction > _VOWEL_FRACTION:
            state.whisper_seconds[0] += state.hop_seconds
        if state.whisper_seconds[0] > _WHISPER_SECONDS:
            voiced = False
        elif margin > 0:
            voiced = margin > _MIN_VOICED_FRACTION - fraction
            if voiced:
                _follow_clear_frame(state, math.log2(hz))
        else:
            voiced = (
                state.seconds_since_clear[0] < _MAX_EXTENSION_SECONDS
                and margin + _EXEMPLAR_WEIGHT * (fraction - 0.5) > 0
            )
            if voiced and abs(math.log2(hz) - state.octave[0]) < _JUMP_OCTAVES:
                state.octave[0] = math.log2(hz)
        f0[frame] = 2 ** state.octave[0] if voiced else 0


class VoicingDecision(FrameStage):
    """Sets `f0` from the analysis and `voiced_fractions`, and `speech_powers` to the input's powers."""

    def __init__(self, *, hop_seconds: float) -> None:
        self._hop_seconds = hop_seconds
        self.reset()

    def reset(self) -> None:
        self._state = state = _VoicingState(self._hop_seconds, *np.zeros((len(_VoicingState._fields) - 1, 1)))
        state.seconds_since_clear[0] = state.whisper_seconds[0] = state.floor_power[0] = np.inf

    def copy_adaptive_state(self, other: Self) -> None:
        self._state = copy.deepcopy(other._state)._replace(hop_seconds=self._hop_seconds)

    def process(self, block: FrameBlock) -> FrameBlock:
        analysis, block.f0 = block.analysis, np.empty_like(block.voiced_fractions)
        block.speech_powers = analysis.powers
        _decide_voicing(
            self._state,
            analysis.f0_candidates_hz,
            analysis.voicing_margins,
            analysis.powers,
            block.voiced_fractions,
            block.f0,
        )
        return block
