"""Removes stationary noise from training recordings: tones from the waveform, and broadband noise from the envelopes.

Both are the identity on a clean recording.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtvc.core.array_types import Floats

_TONE_HOP_MS = 128  # of a window twice as long, which resolves mains harmonics
_MIN_TONE_FRAMES = 16  # a shorter recording could be one sustained vowel
_MAX_TONE_FRAMES = 100
_TONE_PERSISTENCE = 0.85  # the fraction of frames in which a tone is present
_TONE_PROMINENCE = 10 ** (12 / 20)  # over the median of the surrounding bins
_MIN_TONE_LEVEL = 10 ** (-60 / 20)  # relative to the recording
_MAX_TONE_LEVEL = 10 ** (-3 / 20)  # a tone that dominates the recording is its content
_NEIGHBOUR_BINS = 24

_MIN_PAUSE_FRAMES = 10
_MAX_PAUSE_POWER = 10 ** (-12 / 10)  # relative to the speech level
_ACCEPTABLE_NOISE = 10 ** (-30 / 10)  # relative to the long-term spectrum, in each bin
_OVERSUBTRACTION = 1.5
_MIN_POWER_GAIN = 10 ** (-20 / 10)


def compute_moving_average(values: Floats, radius: int, *, axis: int) -> Floats:
    padding = [(radius, radius) if index == axis else (0, 0) for index in range(values.ndim)]
    padded, length = np.moveaxis(np.pad(values, padding, "edge"), axis, 0), values.shape[axis]
    total = sum((padded[i : i + length] for i in range(1, 2 * radius + 1)), padded[:length])
    return np.moveaxis(total / np.float32(2 * radius + 1), 0, axis)


def _estimate_tone_magnitudes(magnitudes: Floats) -> Floats:
    """Return the magnitude of the persistent narrow peak in each bin of a (frames, bins) spectrogram, or 0."""
    norms = np.linalg.norm(magnitudes, axis=1)
    magnitudes = magnitudes[norms > 1e-4 * norms.max()]  # a gated recording has no tone in its pauses
    if len(magnitudes) < _MIN_TONE_FRAMES:
        return np.zeros(magnitudes.shape[1], np.float32)
    persistent = np.quantile(magnitudes[:: len(magnitudes) // _MAX_TONE_FRAMES + 1], 1 - _TONE_PERSISTENCE, axis=0)
    neighbours = sliding_window_view(np.pad(persistent, _NEIGHBOUR_BINS, "reflect"), 2 * _NEIGHBOUR_BINS + 1)
    level = np.sqrt(np.mean(np.square(norms)))
    peak_mask = persistent > np.maximum(_TONE_PROMINENCE * np.median(neighbours, axis=1), _MIN_TONE_LEVEL * level)
    tones = persistent * (np.convolve(peak_mask, np.ones(7), "same") > 0)  # with the window's first side lobes
    return np.asarray(tones * (np.linalg.norm(tones) < _MAX_TONE_LEVEL * level), np.float32)


def remove_tones(samples: Floats, sample_rate: int) -> Floats:
    """Attenuate hum and whine by spectral subtraction in their bins only. Speech that masks a tone is kept."""
    hop = sample_rate * _TONE_HOP_MS // 1000
    window = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))  # its squares overlap-add to 1
    frames = sliding_window_view(np.pad(samples, (hop, 2 * hop)), 2 * hop)[::hop]
    spectra = np.fft.rfft(frames * window)
    magnitudes = np.abs(spectra)
    if not (tones := _estimate_tone_magnitudes(magnitudes)).any():
        return samples
    halves = (np.fft.irfft(spectra * (1 - (2 * tones / (magnitudes + 1e-12)) ** 2).clip(0)) * window).reshape(
        -1, 2, hop
    )
    return np.asarray((halves[:-1, 1] + halves[1:, 0]).ravel()[: len(samples)], np.float32)


def subtract_noise(envelopes: Floats, powers: Floats, *, speech_level: float) -> None:
    """Subtract the pauses' mean spectrum from (frames, bins) log `envelopes` in place, down to _ACCEPTABLE_NOISE.

    `powers` is each frame's power. Nothing changes if the recording has no pauses.
    """
    pause_mask = powers < min(2 * float(np.percentile(powers, 5)), _MAX_PAUSE_POWER * speech_level)
    if pause_mask.sum() < _MIN_PAUSE_FRAMES:
        return
    spectra = np.exp(2 * envelopes)
    noise = compute_moving_average(np.asarray(spectra[pause_mask].mean(axis=0)), 2, axis=0)
    min_gains = (_ACCEPTABLE_NOISE * spectra.mean(axis=0) / noise).clip(_MIN_POWER_GAIN, 1)
    if min_gains.min() < 1:
        smoothed = compute_moving_average(compute_moving_average(spectra, 1, axis=0), 3, axis=1)
        envelopes += 0.5 * np.log(np.maximum(1 - _OVERSUBTRACTION * noise / smoothed, min_gains))
