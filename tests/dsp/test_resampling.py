import numpy as np
import pytest
import samplerate

from rtvc.dsp.resampling import Resampler


@pytest.mark.parametrize(
    ("from_rate", "to_rate"),
    [(48_000, 16_000), (44_100, 16_000), (8_000, 16_000), (48_000, 44_100), (11_025, 16_000), (44_101, 16_000)],
)
def test_any_block_division_matches_libsamplerate_within_the_declared_latency(from_rate, to_rate):
    random = np.random.default_rng(0)
    samples, resampler = random.uniform(-1, 1, 9000).astype(np.float32), Resampler(from_rate, to_rate)
    blocks = np.split(samples, [0, 1, 1, *np.sort(random.integers(2, len(samples), 40))])
    actual = np.concatenate([resampler.process(block) for block in blocks])
    assert len(actual) >= (len(samples) / from_rate - resampler.latency_seconds) * to_rate
    expected = samplerate.resample(samples, to_rate / from_rate, "sinc_fastest")
    np.testing.assert_allclose(actual, expected[: len(actual)], atol=1e-5)
