from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtvc
from rtvc import convert_files
from rtvc.audio_io.reader import open_recording
from rtvc.conversion.shared_f0 import estimate_recording_statistics
from tests.support.media import write_wav
from tests.support.signals import RATE, compute_semitones, measure_median_f0, synthesize_vowel, track_f0


def convert_lines(voice, lines, **options):
    for index, line in enumerate(lines):
        write_wav(Path(f"in/{index:02}.wav"), line, RATE)
    return [soundfile.read(result.output)[0] for result in convert_files(voice, "in", "out", **options)]


def measure_pitch_difference(actual, expected):
    """Return the median interval in semitones over the frames in which both are voiced."""
    actual_f0, expected_f0 = track_f0(actual), track_f0(expected)
    is_voiced = (actual_f0 > 0) & (expected_f0 > 0)
    return np.median(12 * np.log2(actual_f0[is_voiced] / expected_f0[is_voiced])) if is_voiced.any() else 0


def test_short_lines_keep_their_intervals_unless_they_are_independent(voice):
    offsets = np.array([0, 3, -2, 1, -3, 2])
    lines = [synthesize_vowel(120 * 2 ** (offset / 12), 0.6) for offset in offsets]
    shared, independent = (
        [compute_semitones(measure_median_f0(line), 100) for line in convert_lines(voice, lines, shared_pitch=enabled)]
        for enabled in (True, False)
    )
    assert np.corrcoef(shared, offsets)[0, 1] > 0.99
    assert np.ptp(shared) > 0.7 * np.ptp(offsets)
    assert np.ptp(independent) < np.ptp(shared) - 1


def test_another_speakers_file_is_converted_as_if_alone(voice):
    lines = [synthesize_vowel(hz, 1.5) for hz in (110, 115, 220)]
    np.testing.assert_allclose(convert_lines(voice, lines)[2], rtvc.convert(voice, lines[2], RATE), atol=1e-4)


def convert_as_one_file(voice, samples):
    write_wav(Path("joined.wav"), samples, RATE)
    return soundfile.read(convert_files(voice, "joined.wav", "joined-out.wav")[0].output)[0]


def test_lines_match_their_conversion_as_one_file(voice, speakers):
    """This speaker's first lines are low, so an online estimate transposes them by 4 semitones."""
    utterances = [soundfile.read(path, dtype="float32")[0] for path in sorted((speakers / "TF1/more").iterdir())]
    lines = [np.pad(utterance[int(0.5 * RATE) : int(1.1 * RATE)], RATE // 10) for utterance in utterances[:24]]
    lines = [line for line in lines if len(line) == len(lines[0])]
    expected = np.split(convert_as_one_file(voice, np.concatenate(lines)), len(lines))
    errors = list(map(measure_pitch_difference, convert_lines(voice, lines), expected, strict=True))
    assert np.abs(errors).max() < 1


def synthesize_intonation(hz, seconds):
    return np.concatenate([synthesize_vowel(hz * ratio, 0.25) for ratio in (0.92, 1.08)] * (2 * seconds))


@pytest.mark.parametrize(
    ("synthesize", "second_hz", "second_gain", "expected_hz"),
    [
        pytest.param(synthesize_intonation, 110, 1, 110, id="one speaker"),
        pytest.param(synthesize_intonation, 220, 0.05, 110, id="a distant bystander"),
        pytest.param(synthesize_intonation, 220, 1, 0, id="two speakers"),
        pytest.param(synthesize_vowel, 123, 1, 0, id="a song"),
    ],
)
def test_reading_ahead_estimates_only_a_single_speaker(synthesize, second_hz, second_gain, expected_hz):
    write_wav(Path("in.wav"), np.concatenate([synthesize(110, 5), second_gain * synthesize(second_hz, 7)]), RATE)
    with open_recording(Path("in.wav")) as recording:
        statistics = estimate_recording_statistics(recording)
    assert (2**statistics.mean if statistics else 0) == pytest.approx(expected_hz, rel=0.02)
