import numpy as np
import pytest
from scipy import signal

from rtvc.dsp.ambience import add_ambience, build_room_response, create_ambience_state
from tests.support.signals import RATE, measure_level_dbfs, synthesize_vowel


def compute_decay(samples, sample_rate, amount=1.0):
    hop_length, output = sample_rate // 100, samples.astype(np.float32)
    add_ambience(
        create_ambience_state(sample_rate=sample_rate, hop_length=hop_length), amount, output.reshape(-1, hop_length)
    )
    return output - samples.astype(np.float32)


@pytest.mark.parametrize("factor", [1, 3])
def test_decay_is_the_convolution_with_the_response_at_any_rate(factor):
    samples = np.pad(synthesize_vowel(140, 0.3) * np.hanning(4800), (0, 4800))
    expected = np.convolve(samples, build_room_response())[: len(samples)]
    actual = signal.resample_poly(compute_decay(signal.resample_poly(samples, factor, 1), factor * RATE), 1, factor)
    assert measure_level_dbfs(actual - expected) < measure_level_dbfs(expected) - 30


def test_decay_ends_in_digital_silence_after_a_quarter_of_a_second():
    decay = compute_decay(np.pad(synthesize_vowel(140, 0.3), (0, 8000)), RATE)
    assert decay[4800:8000].any()
    assert not decay[8800:].any()


def test_amount_zero_leaves_the_samples_unchanged():
    assert not compute_decay(synthesize_vowel(140, 0.3), RATE, amount=0.0).any()
