import numpy as np
import pytest
import pyworld

from rtvc.audio_io.reader import read_audio
from rtvc.dsp.resampling import resample
from rtvc.vocoder.analysis import Analyser, analyse_recording
from rtvc.vocoder.synthesis import create_synthesis_state, synthesise
from tests.support.signals import (
    RATE,
    apply_formants,
    compute_semitones,
    generate_noise,
    measure_level_dbfs,
    measure_mcd,
    measure_median_f0,
    scale_to_level,
    synthesize_vowel,
    track_f0,
)


def track_streaming_f0(samples):
    return Analyser(hop_ms=10, lookahead_ms=15).process(samples).f0


def render_frames(f0, envelopes, aperiodicity, rate):
    out = np.empty(len(f0) * rate // 100, np.float32)
    synthesise(
        create_synthesis_state(bins=envelopes.shape[1], sample_rate=rate, hop_length=rate // 100),
        f0,
        envelopes,
        aperiodicity,
        out,
    )
    return out


def render_flat_spectrum(hz, rate, frames=100):
    return render_frames(
        np.full(frames, hz, "f4"), np.full((frames, 257), -3, "f4"), np.full((frames, 9), 0.001, "f4"), rate
    )


@pytest.mark.parametrize("hz", [55, 70, 98, 130, 196, 262, 325, 440, 650, 880, 1000])
def test_pitch_of_vowels_and_pure_tones(hz):
    for samples in (synthesize_vowel(hz), scale_to_level(np.sin(2 * np.pi * hz * np.arange(RATE) / RATE), -20)):
        np.testing.assert_allclose(track_streaming_f0(samples)[8:], hz, rtol=0.01)


def test_pitch_follows_a_four_octave_glide_in_noise_without_octave_errors():
    hz = np.geomspace(60, 960, 4 * RATE)
    f0 = track_streaming_f0(synthesize_vowel(hz, 4) + scale_to_level(generate_noise(4), -42))
    np.testing.assert_allclose(f0[8:], hz[160 * np.arange(9, len(f0) + 1) - 240], rtol=0.03)


@pytest.mark.parametrize("samples", [generate_noise(2), apply_formants(generate_noise(2))], ids=["hiss", "whisper"])
def test_noise_is_unvoiced(samples):
    assert (track_streaming_f0(scale_to_level(samples, -25)) > 0).mean() < 0.03


def test_pitch_agrees_with_pyworld_on_speech(speakers):
    for name in ("bdl", "slt"):
        samples = np.concatenate([read_audio(path)[0] for path in sorted((speakers / name / "more").iterdir())[:4]])
        actual = track_streaming_f0(samples)[1:]
        reference = track_f0(samples)[2 * np.arange(len(actual)) + 1]
        voiced_mask = (actual > 0) & (reference > 0)
        assert voiced_mask.sum() > 0.85 * (reference > 0).sum()
        assert (np.abs(compute_semitones(actual[voiced_mask], reference[voiced_mask])) > 2).mean() < 0.03


@pytest.mark.parametrize("rate", [16_000, 24_000, 48_000])
def test_envelope_is_pyworlds_cheaptrick(sample, rate):
    samples = resample(sample, from_rate=RATE, to_rate=rate)
    samples += scale_to_level(generate_noise(len(samples) / rate, rate), -70)
    actual = analyse_recording(samples, sample_rate=rate, hop_ms=10, lookahead_ms=40)
    times, size = np.arange(1, len(actual.f0) + 1) * 0.01 - 0.04, 4096
    reference = pyworld.cheaptrick(samples.astype(float), actual.f0.astype(float), times, rate, fft_size=size)
    hz, voiced = 31.25 * np.arange(actual.envelopes.shape[1]), actual.f0 > 0
    expected = np.array(
        [np.interp(hz, np.fft.rfftfreq(size, 1 / rate), 10 * np.log10(row)) for row in reference[voiced]]
    )
    assert np.abs(20 / np.log(10) * actual.envelopes[voiced] - expected)[:, 4:].mean() < 0.2


def test_aperiodicity_is_the_noise_amplitude_ratio():
    harmonics = sum(np.cos(2 * np.pi * k * 143 * np.arange(RATE) / RATE + k * k) for k in range(1, 56))
    for decibels in (10, 20):
        samples = scale_to_level(harmonics, -20) + scale_to_level(generate_noise(1), -20 - decibels)
        measured = (
            analyse_recording(samples, sample_rate=RATE, hop_ms=10, lookahead_ms=40).aperiodicity[10:-10, 1:7].mean()
        )
        assert 20 * np.log10(measured) == pytest.approx(-10 * np.log10(1 + 10 ** (decibels / 10)), abs=2)


@pytest.mark.parametrize("rate", [16_000, 48_000, 192_000])
@pytest.mark.parametrize("hz", [61, 173, 997])
def test_synthesis_puts_its_power_on_the_harmonics(hz, rate):
    """A phase discontinuity at frame boundaries would spread power between the harmonics."""
    samples = render_flat_spectrum(hz, rate, 120)[rate // 5 :]
    power = np.abs(np.fft.rfft(samples)) ** 2
    assert power[hz::hz].sum() > 0.995 * power.sum()
    assert measure_level_dbfs(samples) == pytest.approx(-3 * 20 / np.log(10), abs=0.8)


def test_resynthesis_is_nearly_as_close_as_pyworlds(sample):
    frames = analyse_recording(sample, sample_rate=RATE, hop_ms=10, lookahead_ms=15)
    actual = render_frames(frames.f0, frames.envelopes, frames.aperiodicity**2, RATE)
    reference = pyworld.synthesize(*pyworld.wav2world(sample.astype(float), RATE, frame_period=10), RATE, 10)
    assert measure_mcd(actual, sample) < measure_mcd(reference, sample) + 0.7
    assert measure_level_dbfs(actual) == pytest.approx(measure_level_dbfs(sample), abs=1.5)
    assert abs(compute_semitones(measure_median_f0(actual), measure_median_f0(sample))) < 0.5
