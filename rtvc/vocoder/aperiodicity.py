"""Band aperiodicity, from the coherence of two windows one period apart."""

import math

import numpy as np

from rtvc.core.array_types import Complexes, Floats
from rtvc.dsp.fft import rfft
from rtvc.dsp.framing import get_frame_end, get_window_start
from rtvc.dsp.jit import kernel
from rtvc.vocoder.envelope import BIN_HZ, CheapTrickState, apply_window, fill_hann_window

BAND_HZ = 1000  # band b is centred on b * BAND_HZ
BAND_COUNT = 9  # the last also applies to all higher frequencies


@kernel
def _compute_incoherence(first: Complexes, second: Complexes, phase_per_bin: float) -> float:
    """Return 1 - |coherence|. The magnitude is insensitive to a small error in the period."""
    cross, rotation, step = 0j, 1 + 0j, complex(math.cos(phase_per_bin), math.sin(phase_per_bin))
    first_energy = second_energy = 1e-20
    for k in range(len(first)):
        cross += second[k] * first[k].conjugate() * rotation
        rotation *= step
        first_energy += first[k].real ** 2 + first[k].imag ** 2
        second_energy += second[k].real ** 2 + second[k].imag ** 2
    return max(1 - abs(cross) / math.sqrt(first_energy * second_energy), 1e-6)


@kernel
def _measure_bands(state: CheapTrickState, second: Complexes, signal: Floats, f0: Floats, aperiodicity: Floats) -> None:
    width = round(2 * BAND_HZ / BIN_HZ)
    for frame in range(len(f0)):
        if f0[frame] == 0:
            continue
        period = state.sample_rate / f0[frame]
        length, lag = fill_hann_window(state.window, period), round(period)
        start = get_window_start(get_frame_end(signal, state.hop_length, frame, len(f0)), state.lookahead, length + lag)
        apply_window(state.samples, signal[start:], state.window[:length])
        rfft(state.spectrum, state.samples)
        apply_window(state.samples, signal[start + lag :], state.window[:length])
        rfft(second, state.samples)
        for band in range(BAND_COUNT):
            low, high = max((band - 1) * width + width // 4, 0), (band + 1) * width - width // 4
            rotation = 2 * math.pi * (period - lag) / len(state.samples)
            aperiodicity[frame, band] = math.sqrt(
                _compute_incoherence(state.spectrum[low:high], second[low:high], rotation)
            )


def measure_aperiodicity(state: CheapTrickState, signal: Floats, f0: Floats) -> Floats:
    """Return the (frames, BAND_COUNT) ratio of noise amplitude to total amplitude; 1 in unvoiced frames."""
    aperiodicity = np.ones((len(f0), BAND_COUNT), np.float32)
    _measure_bands(state, np.zeros_like(state.spectrum), signal, f0, aperiodicity)
    return aperiodicity
