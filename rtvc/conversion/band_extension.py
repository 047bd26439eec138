"""Continues the envelope above the band that a voice's recordings cover."""

import math

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import sum_vector
from rtvc.vocoder.envelope import BIN_HZ, get_bin_count

MAX_EXTENDED_RATE = 32_000
_DB = math.log(10) / 20  # in log magnitude
_REFERENCE_BINS = slice(round(5500 / BIN_HZ), round(6500 / BIN_HZ))
_EMPTY_BAND_DROP = 20 * _DB  # below the reference band
_PASSBAND_FRACTION = 0.88  # of the band edge; above it lies the roll-off of a resampler or a codec
_ANCHOR_BIN_COUNT = round(1000 / BIN_HZ)
_SLOPE = -2.2 * _DB * BIN_HZ / 1000  # per bin


def find_band_edge(mean_envelope: Floats) -> int:
    """Return the number of leading bins that hold speech, which is at least that of the reference band's end."""
    is_empty = mean_envelope[_REFERENCE_BINS.stop :] < mean_envelope[_REFERENCE_BINS].mean() - _EMPTY_BAND_DROP
    empty_bin = _REFERENCE_BINS.stop + np.append(is_empty, True).argmax()
    return max(int(_PASSBAND_FRACTION * empty_bin), _REFERENCE_BINS.stop)


@kernel
def _extend_envelopes(envelopes: Floats, band_edge: int, out: Floats) -> None:
    bins = envelopes.shape[1]
    offset = np.float32(0.5 * math.log((out.shape[1] - 1) / (bins - 1)))  # the mean square over the bins is the power
    for frame in range(len(out)):
        envelope, extended = envelopes[frame], out[frame]
        anchor = (
            sum_vector(envelope[band_edge - _ANCHOR_BIN_COUNT : band_edge]) / np.float32(_ANCHOR_BIN_COUNT) + offset
        )
        for k in range(bins):
            extended[k] = envelope[k] + offset
        for k in range(band_edge, len(extended)):
            level = anchor + np.float32(_SLOPE) * np.float32(k - band_edge + _ANCHOR_BIN_COUNT // 2)
            extended[k] = max(extended[k], level) if k < bins else level


class BandExtension(FrameStage):
    """Widens `envelopes` to `bins`: up to 16 kHz, and no further than the output's band.

    Each frame falls steadily from its own level just below the edge, so fricatives gain a high band and vowels do not.
    """

    def __init__(self, *, mean_envelope: Floats, sample_rate: int) -> None:
        self._band_edge = find_band_edge(mean_envelope)
        self.bins = max(len(mean_envelope), get_bin_count(min(sample_rate, MAX_EXTENDED_RATE)))
        self._is_needed = sample_rate > 16_000 and self._band_edge < _PASSBAND_FRACTION * get_bin_count(
            MAX_EXTENDED_RATE
        )

    def process(self, block: FrameBlock) -> FrameBlock:
        if self._is_needed:
            envelopes, block.envelopes = block.envelopes, np.empty((len(block.envelopes), self.bins), np.float32)
            _extend_envelopes(envelopes, self._band_edge, block.envelopes)
        return block
