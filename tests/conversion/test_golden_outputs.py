"""Golden outputs: the spectra that the saved voices of every released format produce.

After a deliberate change to the sound, renew them with `python -m tests.conversion.test_golden_outputs`.
"""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

import rtvc

TESTS_DIRECTORY = Path(__file__).parents[1]
GOLDEN_PATH = TESTS_DIRECTORY / "formats/golden-spectra.npz"
SAMPLE_SECONDS = 3
BAND_EDGES = np.unique(np.geomspace(2, 250, 28).astype(int))
VOICE_NAMES = sorted(path.stem for path in GOLDEN_PATH.parent.glob("*.rtvc"))
CASES = [(name, latency) for name in VOICE_NAMES for latency in ("normal", "low")]


def compute_band_magnitudes(voice_name, latency):
    """Return the (bands, frames) RMS magnitudes of the converted sample, relative to full scale."""
    samples, sample_rate = soundfile.read(TESTS_DIRECTORY.parent / "models/sample.flac", dtype="float32")
    voice = rtvc.load_voice(TESTS_DIRECTORY / f"formats/{voice_name}.rtvc")
    output = rtvc.convert(voice, samples[: SAMPLE_SECONDS * sample_rate], sample_rate, latency=latency)
    _, _, power = signal.spectrogram(output, window="hann", nperseg=512, noverlap=0, scaling="spectrum")
    return np.sqrt(np.add.reduceat(power, BAND_EDGES)).astype(np.float32)


@pytest.mark.parametrize(("voice_name", "latency"), CASES)
def test_saved_voice_produces_golden_spectra(voice_name, latency):
    with np.load(GOLDEN_PATH) as golden:
        expected = golden[f"{voice_name}-{latency}"]
    np.testing.assert_allclose(compute_band_magnitudes(voice_name, latency), expected, rtol=0, atol=1e-4)


if __name__ == "__main__":
    np.savez_compressed(GOLDEN_PATH, **{"-".join(case): compute_band_magnitudes(*case) for case in CASES})
