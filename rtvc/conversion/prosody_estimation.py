"""F0, voicing and the power of the speech without its background, from the prosody network."""

import copy
import math
from typing import Self

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.conversion.voicing import MAX_HUM_HZ
from rtvc.core.array_types import Floats
from rtvc.core.paths import MODELS_DIRECTORY
from rtvc.dsp.framing import SAMPLES_PER_MS
from rtvc.dsp.jit import kernel
from rtvc.nn.network_file import load_network
from rtvc.nn.prosody_layout import LAGS, PRESENCE_OFFSET, VOICING_OFFSET
from rtvc.nn.prosody_network import (
    ESTIMATE_SIZE,
    OCTAVE_COLUMN,
    create_prosody_state,
    estimate_prosody,
)

_MEASURED_LAG_INDEX = len(LAGS) - 1  # the lag at which the input's power is measured
_VOICING_THRESHOLD, _EXEMPLAR_WEIGHT = 0.3, 0.4  # the latter weights the voiced fraction against the probability
_FRY_THRESHOLD = 0.65  # a doubtful F0 in the range of vocal fry is more often mains hum
# The tracker overrules the network on a clear note, such as a pure tone, which the network may take for an instrument.
_NOTE_MARGIN, _MIN_NOTE_HZ, _MAX_NOTE_ERROR_OCTAVES = 0.58, 130.0, 0.3
# The background is attenuated by at most the first, in speech, and up to the second where there is none.
_MAX_LOG_ATTENUATIONS = 20 * math.log(10) / 10, 40 * math.log(10) / 10


@kernel
def _decode_estimates(
    estimates: Floats,
    lag_index: int,
    powers: Floats,
    f0_candidates_hz: Floats,
    voicing_margins: Floats,
    voiced_fractions: Floats,
    attenuates: bool,
    f0: Floats,
    speech_powers: Floats,
) -> None:
    for frame in range(len(f0)):
        row, tracked_octave = estimates[frame], math.log2(f0_candidates_hz[frame])
        is_note = voicing_margins[frame] > _NOTE_MARGIN and f0_candidates_hz[frame] > _MIN_NOTE_HZ
        octave, voicing = row[OCTAVE_COLUMN], row[VOICING_OFFSET + lag_index]
        if is_note and abs(octave - tracked_octave) > _MAX_NOTE_ERROR_OCTAVES:
            octave = tracked_octave
        threshold = _FRY_THRESHOLD if 2**octave < MAX_HUM_HZ else _VOICING_THRESHOLD
        is_voiced = is_note or voicing + _EXEMPLAR_WEIGHT * (voiced_fractions[frame] - 0.5) > threshold
        f0[frame] = 2**octave * is_voiced
        in_speech, in_pause = _MAX_LOG_ATTENUATIONS
        limit = (in_pause + row[PRESENCE_OFFSET] * (in_speech - in_pause)) * (attenuates and not is_note)
        attenuation = -row[_MEASURED_LAG_INDEX]
        speech_powers[frame] = powers[frame] * math.exp(row[lag_index] + attenuation - min(max(attenuation, 0), limit))


class ProsodyEstimation(FrameStage):
    """Sets `f0` and `speech_powers`. Without the `gate` parameter, the powers include the background."""

    def __init__(self, *, hop_ms: int, predict_next_frame: bool) -> None:
        self._hop_length, self._lag_index = hop_ms * SAMPLES_PER_MS, 0 if predict_next_frame else _MEASURED_LAG_INDEX
        self.reset()

    def reset(self) -> None:
        self._state = create_prosody_state(load_network(MODELS_DIRECTORY / "prosody.npz"))

    def copy_adaptive_state(self, other: Self) -> None:
        self._state = copy.deepcopy(other._state)

    def process(self, block: FrameBlock) -> FrameBlock:
        analysis, frame_count = block.analysis, len(block.voiced_fractions)
        estimates = np.empty((frame_count, ESTIMATE_SIZE), np.float32)
        estimate_prosody(self._state, analysis.signal, self._hop_length, estimates)
        block.f0, block.speech_powers = np.empty(frame_count, np.float32), np.empty(frame_count, np.float32)
        _decode_estimates(
            estimates,
            self._lag_index,
            analysis.powers,
            analysis.f0_candidates_hz,
            analysis.voicing_margins,
            block.voiced_fractions,
            block.parameters.gate,
            block.f0,
            block.speech_powers,
        )
        return block
