"""The stages that shape the envelope after the mix: transition sharpening and band extension."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import signal

import rtvc
from rtvc.conversion.band_extension import find_band_edge
from rtvc.conversion.transition_sharpening import TransitionSharpening
from tests.support.signals import RATE, measure_level_dbfs


def test_transition_overshoots_for_one_frame_in_shape_and_level():
    tilt = np.linspace(1, -1, 257, dtype=np.float32)
    envelopes = np.stack([-3 + tilt, -3 + tilt, -2 - tilt, -2 - tilt])
    actual = TransitionSharpening(bins=257).process(SimpleNamespace(envelopes=envelopes.copy())).envelopes
    np.testing.assert_allclose(actual[:, 0] - actual[:, -1], [2, 2, -2.8, -2], atol=1e-3)
    log_gains = np.log(np.exp(2 * actual).mean(axis=1) / np.exp(2 * envelopes).mean(axis=1)) / 2
    np.testing.assert_allclose(log_gains, [0, 0, 0.2, 0], atol=1e-3)


@pytest.mark.parametrize("cutoff_hz", [8000, 11_000])
def test_band_edge_lies_just_below_the_recordings_cutoff(cutoff_hz):
    hz = 31.25 * np.arange(385)
    edge_hz = hz[find_band_edge(np.where(hz < cutoff_hz, -5 - hz / 8000, -11).astype(np.float32))]
    assert 0.85 * cutoff_hz < edge_hz < 0.9 * cutoff_hz


def test_narrowband_voice_gains_a_high_band_at_an_unchanged_level(sample):
    voice = rtvc.load_voice(Path(__file__).parents[1] / "formats/2-any-speaker.rtvc")
    assert voice.sample_rate == RATE
    wide = rtvc.convert(voice, signal.resample_poly(sample, 3, 1), 3 * RATE)
    hz, power = signal.welch(wide, 3 * RATE, nperseg=960)
    reference_db, *high_db = (
        10 * np.log10(power[np.abs(hz - centre) < 400].mean()) for centre in (6000, 8000, 11_000, 14_000)
    )
    assert reference_db > high_db[0] > high_db[1] > high_db[2] > reference_db - 28
    assert measure_level_dbfs(wide) == pytest.approx(measure_level_dbfs(rtvc.convert(voice, sample, RATE)), abs=1)
