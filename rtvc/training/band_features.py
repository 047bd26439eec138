"""Log mel-band powers of quantised envelopes: the input of music detection, fingerprints and speaker embeddings."""

import functools

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.mel import build_triangular_filters, compute_mel_edges_hz
from rtvc.exemplar.quantization import Codes, dequantize_log_magnitudes
from rtvc.vocoder.envelope import get_bin_count

HOP_MS = 10
FRAME_RATE = 1000 // HOP_MS
BAND_COUNT = 48
_BINS = get_bin_count(ANALYSIS_RATE)
_CODE_POWERS = np.exp(2 * dequantize_log_magnitudes(np.arange(256, dtype=np.uint8)))


@functools.cache
def _build_filters(warp: float) -> Floats:
    edges_hz = compute_mel_edges_hz(BAND_COUNT, low_hz=60, high_hz=7000) * np.float32(warp)
    return build_triangular_filters(edges_hz, bins=_BINS, sample_rate=ANALYSIS_RATE)


def compute_log_bands(codes: Codes, *, warp: float = 1.0) -> Floats:
    """Map (frames, bins) codes to (frames, BAND_COUNT) natural logs of power. `warp` scales the frequency axis."""
    return np.log(_CODE_POWERS[codes[:, :_BINS]] @ _build_filters(warp).T)


def compute_log_powers(log_bands: Floats) -> Floats:
    return np.log(np.exp(log_bands).mean(axis=1))
