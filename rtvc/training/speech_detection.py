"""Speech level estimation and speech detection, from F0 and frame power."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtvc.core.array_types import Bools, Floats

_MARGIN_SECONDS = 0.12  # of pause kept around speech
_MAX_VOWEL_DISTANCE_SECONDS = 0.25  # of an unvoiced speech frame
_LEVEL_RADIUS_SECONDS = 4


def dilate_mask(mask: Bools, radius: float) -> Bools:
    return np.asarray(sliding_window_view(np.pad(mask, round(radius)), 2 * round(radius) + 1).any(axis=1))


def estimate_speech_levels(f0: Floats, powers: Floats, *, hop_ms: int) -> Floats:
    """Return, for each frame, the 75th percentile of the vowels' power within a few seconds; inf without vowels."""
    frame_rate = 1000 // hop_ms
    vowel_indices = np.flatnonzero((f0 > 0) & (powers > 10 * np.percentile(powers, 10)))  # hum stays at its floor
    if not len(vowel_indices):
        return np.full(len(f0), np.inf, np.float32)
    centres, radius = vowel_indices[:: frame_rate // 2], _LEVEL_RADIUS_SECONDS * frame_rate
    levels = [np.percentile(powers[vowel_indices[np.abs(vowel_indices - centre) < radius]], 75) for centre in centres]
    return np.exp(np.interp(np.arange(len(f0)), centres, np.log(levels))).astype(np.float32)


def detect_speech(f0: Floats, powers: Floats, *, hop_ms: int) -> Bools:
    """Return a mask of the vowels, the audible frames near them, and a margin of each pause."""
    frame_rate, levels = 1000 / hop_ms, estimate_speech_levels(f0, powers, hop_ms=hop_ms)
    noise_floor = np.percentile(powers[powers > 1e-12], 3) if (powers > 1e-12).any() else np.inf
    vowels = (f0 > 0) & (powers > np.maximum(levels / 100, 10 * noise_floor))
    audible = powers > np.maximum(levels / 2000, 3 * noise_floor)
    return dilate_mask(
        dilate_mask(vowels, _MAX_VOWEL_DISTANCE_SECONDS * frame_rate) & audible, _MARGIN_SECONDS * frame_rate
    )
