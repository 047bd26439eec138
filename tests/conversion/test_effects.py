"""The bundled presets' effects, measured on the output with pyworld."""

import numpy as np
import pytest

import rtvc
from tests.support.signals import (
    RATE,
    compute_semitones,
    measure_level_dbfs,
    measure_median_f0,
    synthesize_vowel,
    track_f0,
)


def convert_with_preset(voice, samples, name, **changes):
    preset = rtvc.load_preset(name)
    return rtvc.convert(preset.voice or voice, samples, RATE, **preset.parameters | changes)


def test_robot_speaks_at_the_voices_mean_f0_moved_by_pitch(voice, sample):
    f0 = track_f0(convert_with_preset(voice, sample[: 3 * RATE], "robot", pitch=-5))
    semitones = compute_semitones(f0[f0 > 0], 2**voice.metadata.pitch.mean)
    assert np.percentile(semitones, [20, 80]) == pytest.approx([-5, -5], abs=0.3)


def test_whisper_is_audible_and_unvoiced(voice, sample):
    spoken, whispered = (
        convert_with_preset(voice, sample[: 3 * RATE], "whisper", whisper=flag) for flag in (False, True)
    )
    assert np.count_nonzero(track_f0(whispered)) < 0.3 * np.count_nonzero(track_f0(spoken))
    assert -15 < measure_level_dbfs(whispered) - measure_level_dbfs(spoken) < 0


@pytest.mark.parametrize(("name", "lowest_hz", "highest_hz"), [("deep", 55, 110), ("child", 250, 400)])
def test_deep_and_child_have_their_f0(name, lowest_hz, highest_hz, sample):
    assert lowest_hz < measure_median_f0(convert_with_preset(None, sample[: 3 * RATE], name)) < highest_hz


@pytest.mark.parametrize(
    ("key", "scale", "sung_hz", "expected_hz"),
    [
        ("c", "chromatic", 224.0, 220.0),
        ("c", "chromatic", 229.0, 233.08),
        ("c", "major", 229.0, 220.0),
        ("Eb", "major", 222.0, 233.08),
        ("f#", "minor", 270.0, 277.18),
        ("a", "minor-pentatonic", 244.0, 261.63),
    ],
)
def test_pitch_correction_moves_a_note_to_the_scale(voice, key, scale, sung_hz, expected_hz):
    output = convert_with_preset(voice, synthesize_vowel(sung_hz, 0.5), "pitch-correction", key=key, scale=scale)
    assert compute_semitones(measure_median_f0(output), expected_hz) == pytest.approx(0, abs=0.1)


def test_vibrato_across_the_midpoint_of_two_notes_holds_one(voice):
    semitones = 0.35 + 0.25 * np.sin(2 * np.pi * 5 * np.arange(RATE) / RATE)
    f0 = track_f0(convert_with_preset(voice, synthesize_vowel(220 * 2 ** (semitones / 12)), "pitch-correction"))
    assert np.ptp(np.percentile(compute_semitones(f0[f0 > 0], 220), [10, 90])) < 0.2


def test_the_effects_do_not_depend_on_the_block_division(voice, sample):
    def convert_blocks(block_count):
        converter = rtvc.Converter(voice, RATE, scale="major")
        return np.concatenate([converter.process(block) for block in np.array_split(sample[:RATE], block_count)])

    np.testing.assert_array_equal(convert_blocks(1), convert_blocks(77))
