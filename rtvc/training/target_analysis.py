"""Analysis of a target recording: vocoder parameters at a standard level, and a speech mask."""

import numpy as np

from rtvc.core.array_types import Bools, Floats
from rtvc.training.noise_reduction import subtract_noise
from rtvc.training.speech_detection import detect_speech, estimate_speech_levels
from rtvc.vocoder.analysis import VocoderParameters, analyse_recording

SPEECH_POWER = 10 ** (-23 / 10)  # the standard level of loud vowels
PADDING_MS = 100


def normalize_and_pad(samples: Floats, sample_rate: int) -> Floats:
    """Scale to -26 dBFS, and add silence for the first frames' context and the last frames' look-ahead."""
    return np.pad(samples, sample_rate * PADDING_MS // 1000) * np.float32(0.05 / (samples.std() + 1e-9))


def analyse_target(
    samples: Floats, sample_rate: int, *, hop_ms: int, lookahead_ms: int, denoise: bool = True
) -> tuple[VocoderParameters, Bools]:
    """Return the parameters, with envelopes at SPEECH_POWER, and the speech mask of `normalize_and_pad` output."""
    target = analyse_recording(samples, sample_rate=sample_rate, hop_ms=hop_ms, lookahead_ms=lookahead_ms)
    start, stop = np.searchsorted(
        (np.arange(len(target.f0)) + 1) * hop_ms - lookahead_ms,
        [PADDING_MS, 1000 * len(samples) / sample_rate - PADDING_MS],
    )
    speech_mask = detect_speech(target.f0, target.powers, hop_ms=hop_ms)
    speech_mask[:start] = speech_mask[stop:] = False  # the padding is not speech
    if not (speech_mask & (target.f0 > 0)).any():
        return target, np.zeros_like(speech_mask)
    levels = estimate_speech_levels(target.f0, target.powers, hop_ms=hop_ms)
    if denoise:
        subtract_noise(target.envelopes[start:stop], target.powers[start:stop], speech_level=float(np.median(levels)))
    target.envelopes[:] += 0.5 * np.log(SPEECH_POWER / levels)[:, None]
    hum_mask = target.powers < levels / 1000
    target.f0[hum_mask], target.aperiodicity[hum_mask] = 0, 1
    return target, speech_mask
