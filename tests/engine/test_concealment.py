"""The continuation that covers a late block."""

import numpy as np
import pytest

from rtvc.engine.concealment import Concealer


def continue_samples(samples, sample_rate):
    concealer = Concealer(sample_rate, np.zeros(1, np.float32))
    for block in np.array_split(samples.astype(np.float32), 7):
        extended = concealer.extend_block(block)
    return extended[len(block) : -1]


@pytest.mark.parametrize(("f0", "sample_rate"), [(65, 48_000), (133, 16_000), (410, 44_100)])
def test_a_periodic_signal_is_predicted(f0, sample_rate):
    phases = 2 * np.pi * f0 * np.arange(sample_rate // 10) / sample_rate
    samples = sum(0.2 * np.sin(harmonic * phases) / harmonic for harmonic in range(1, 8))
    actual = continue_samples(samples[: sample_rate // 20], sample_rate)
    expected = samples[sample_rate // 20 :][: len(actual)]
    assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


def test_nothing_from_before_a_mute_is_repeated():
    samples = np.pad(np.random.default_rng(0).uniform(-1, 1, 4800), (0, 240))
    assert not continue_samples(samples, 48_000).any()
