"""The spectral envelope of a frame, by WORLD's CheapTrick (Morise, 2015)."""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Complexes, Doubles, Floats
from rtvc.dsp.fft import compute_power_spectrum, irfft, rfft
from rtvc.dsp.framing import get_frame_end, get_window_start
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import zeros

BIN_HZ = 31.25  # the spacing of every envelope, whatever its sample rate
UNVOICED_HZ = 300.0  # sets the window and the smoothing of unvoiced frames
_SPECTRAL_RECOVERY = -0.15  # the paper's q1
_POWER_FLOOR = 1e-14


def get_bin_count(sample_rate: int) -> int:
    return round(sample_rate / 2 / BIN_HZ) + 1


class CheapTrickState(NamedTuple):
    """The FFT has twice the output's resolution, to hold three periods of the lowest F0."""

    sample_rate: int
    hop_length: int
    lookahead: int
    samples: Floats
    window: Floats
    spectrum: Complexes
    power: Floats
    integral: Doubles


def create_cheaptrick_state(*, sample_rate: int, hop_length: int, lookahead: int) -> CheapTrickState:
    bins = 2 * get_bin_count(sample_rate) - 1
    size = 2 * (bins - 1)
    spectrum = np.zeros(bins, np.complex64)
    return CheapTrickState(
        sample_rate, hop_length, lookahead, zeros(size), zeros(size), spectrum, zeros(bins), np.zeros(size + 2)
    )


@kernel
def fill_hann_window(window: Floats, period: float) -> int:
    """Fill three periods of `window` and return their length. The cosine comes from its recurrence."""
    half = round(1.5 * period)
    step = math.cos(math.pi / (1.5 * period))
    previous, cosine = step, 1.0
    for i in range(half + 1):
        window[half - i] = window[half + i] = 0.5 + 0.5 * cosine
        previous, cosine = cosine, 2 * step * cosine - previous
    return 2 * half + 1


@kernel
def apply_window(out: Floats, samples: Floats, window: Floats) -> None:
    """Fill `out` with the windowed samples less their weighted mean, normalised by window energy and zero-padded."""
    weighted = weight = energy = np.float32(0)
    for i in range(len(window)):
        weighted += samples[i] * window[i]
        weight += window[i]
        energy += window[i] ** 2
    mean, scale = weighted / weight, np.float32(1 / math.sqrt(energy))
    out[:] = 0
    for i in range(len(window)):
        out[i] = (samples[i] - mean) * window[i] * scale


@kernel
def _fold_below_pitch(power: Floats, scratch: Floats, pitch_bins: float) -> None:
    """WORLD's DC correction: add the spectrum below F0 to its mirror image, replacing the harmonic at 0 Hz."""
    count = int(pitch_bins) + 1
    for k in range(count):
        below, fraction = int(pitch_bins - k), (pitch_bins - k) % 1
        scratch[k] = power[below] * (1 - fraction) + power[below + 1] * fraction
    for k in range(count):
        power[k] += scratch[k]


@kernel
def _compute_log_smoothed(out: Complexes, power: Floats, integral: Doubles, width: float) -> None:
    """The log of the mean over `width` bins around each bin, with the spectrum mirrored at both ends."""
    margin, last = int(width / 2) + 2, len(power) - 1
    integral[0] = 0
    for i in range(len(power) + 2 * margin):
        integral[i + 1] = integral[i] + power[last - abs(last - abs(i - margin))]
    low, high = margin + 0.5 - width / 2, margin + 0.5 + width / 2
    lows, highs, low_fraction, high_fraction = integral[int(low) :], integral[int(high) :], low % 1, high % 1
    for k in range(len(power)):
        area = highs[k] + high_fraction * (highs[k + 1] - highs[k]) - lows[k] - low_fraction * (lows[k + 1] - lows[k])
        out[k] = math.log(np.float32(max(area, 0) / width + _POWER_FLOOR))


@kernel
def _apply_lifter(cepstrum: Floats, period: float) -> None:
    """Smooth over one harmonic spacing, and restore the peaks that the smoothing flattened."""
    angle = math.pi / period
    step, previous, sine = math.cos(angle), 0.0, math.sin(angle)
    for q in range(1, len(cepstrum) // 2 + 1):
        cepstrum[q] *= sine / (angle * q) * (1 - 4 * _SPECTRAL_RECOVERY * sine**2)
        cepstrum[len(cepstrum) - q] = cepstrum[q]
        previous, sine = sine, 2 * step * sine - previous


@kernel
def measure_envelopes(state: CheapTrickState, signal: Floats, f0: Floats, envelopes: Floats) -> None:
    """Fill envelopes, (frames, bins), with natural logs of magnitude. The mean of their squares is the power."""
    for frame in range(len(f0)):
        period = state.sample_rate / (f0[frame] if f0[frame] > 0 else UNVOICED_HZ)
        length = fill_hann_window(state.window, period)
        start = get_window_start(get_frame_end(signal, state.hop_length, frame, len(f0)), state.lookahead, length)
        apply_window(state.samples, signal[start:], state.window[:length])
        compute_power_spectrum(state.power, state.spectrum, state.samples)
        _fold_below_pitch(state.power, state.samples, len(state.samples) / period)
        _compute_log_smoothed(state.spectrum, state.power, state.integral, len(state.samples) / period * 2 / 3)
        irfft(state.samples, state.spectrum, 1 / len(state.samples))
        _apply_lifter(state.samples, period)
        rfft(state.spectrum, state.samples)
        for k in range(envelopes.shape[1]):
            envelopes[frame, k] = 0.5 * state.spectrum[2 * k].real
