"""Speech/music discrimination. In speech F0 glides continuously and the level changes with each syllable."""

import numpy as np

from rtvc.core.array_types import Bools, Floats
from rtvc.training.band_features import FRAME_RATE, compute_log_powers
from rtvc.training.noise_reduction import compute_moving_average
from rtvc.training.segmentation import segment_frames

_F0_LAG_FRAMES, _LEVEL_LAG_FRAMES = 4, 8
_MAX_STEP_CENTS = 150  # between consecutive frames of one contour
_MIN_GLIDE_CENTS, _MAX_FLAT_CENTS = 25, 8  # over _F0_LAG_FRAMES
# Logistic regression on 3 s means of the three features, over read and acted speech and instrumental music.
_GLIDE_WEIGHT, _FLAT_WEIGHT, _MODULATION_WEIGHT, _BIAS = 36.0, -46.0, 2.9, -9.1
_SWITCH_PENALTY = 12.0 * FRAME_RATE  # typical speech scores 9 per frame
_MAX_SPURIOUS_FRACTION, _MAX_SPURIOUS_SECONDS = 0.25, 20


def compute_speech_scores(log_bands: Floats, f0: Floats) -> Floats:
    """Return a score for each frame, whose mean over a few seconds is the log odds of speech against music."""
    cents = 1200 * np.log2(np.where(f0 > 0, f0, np.nan))
    is_continuous = np.abs(np.diff(cents, prepend=np.nan)) < _MAX_STEP_CENTS
    is_contour = np.all([np.roll(is_continuous, lag) for lag in range(_F0_LAG_FRAMES)], axis=0)
    changes = np.abs(cents - np.roll(cents, _F0_LAG_FRAMES))
    f0_scores = is_contour * (_GLIDE_WEIGHT * (changes > _MIN_GLIDE_CENTS) + _FLAT_WEIGHT * (changes < _MAX_FLAT_CENTS))
    levels = compute_log_powers(compute_moving_average(log_bands, 1, axis=0)[:, 8:36]).clip(-14)  # 0.4 to 3.7 kHz
    modulation = np.abs(levels - np.roll(levels, _LEVEL_LAG_FRAMES)).clip(0, 4)
    return np.asarray(f0_scores + _MODULATION_WEIGHT * modulation + _BIAS, np.float32)


def detect_music(speech_scores: Floats, boundary_mask: Bools) -> Bools:
    """Return a mask of the music. A little apparent speech in a lot of music is a detection error, and is included."""
    class_scores = np.column_stack([speech_scores, np.zeros_like(speech_scores)])
    music_mask = segment_frames(class_scores, boundary_mask, switch_penalty=_SWITCH_PENALTY) == 1
    speech_count = np.count_nonzero(~music_mask)
    is_spurious = speech_count < min(_MAX_SPURIOUS_FRACTION * len(music_mask), _MAX_SPURIOUS_SECONDS * FRAME_RATE)
    return np.asarray(music_mask | is_spurious)
