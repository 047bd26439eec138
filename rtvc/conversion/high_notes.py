"""Fits a speaking voice's envelope to a note far above its range."""

import math

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel
from rtvc.vocoder.envelope import BIN_HZ

_MIN_HZ, _FULL_HZ = 550.0, 850.0  # the correction fades in over this range
_APERIODICITY_SCALE = 0.1
_MAX_LOG_GAIN = 3.5


@kernel
def _shape_high_notes(envelopes: Floats, aperiodicity: Floats, f0: Floats) -> None:
    """Most of a vowel's power lies below such an F0, where only noise excites it. Move that power to the harmonics."""
    for frame in range(len(f0)):
        if f0[frame] <= _MIN_HZ:
            continue
        envelope, spacing = envelopes[frame], f0[frame] / BIN_HZ
        weight = min((f0[frame] - _MIN_HZ) / (_FULL_HZ - _MIN_HZ), 1)
        power = harmonic_power = 1e-30
        for k in range(len(envelope)):
            power += math.exp(2.0 * envelope[k])
        for harmonic in range(1, int((len(envelope) - 1) / spacing) + 1):
            harmonic_power += spacing * math.exp(2.0 * envelope[round(harmonic * spacing)])
        log_gain, fundamental = min(0.5 * math.log(power / harmonic_power), _MAX_LOG_GAIN), envelope[round(spacing)]
        for k in range(len(envelope)):
            envelope[k] += weight * (log_gain + (fundamental - envelope[k]) * (k < spacing))
        for band in range(aperiodicity.shape[1]):
            aperiodicity[frame, band] *= _APERIODICITY_SCALE**weight


class HighNoteShaping(FrameStage):
    """Modifies `envelopes` and `aperiodicity` where `f0` is above a speaking range."""

    def process(self, block: FrameBlock) -> FrameBlock:
        _shape_high_notes(block.envelopes, block.aperiodicity, block.f0)
        return block
