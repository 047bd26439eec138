"""Blends at run time and as files."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtvc
from rtvc.core.errors import RtvcError
from rtvc.core.paths import SAMPLE_PATH
from rtvc.engine.processor import Processor
from rtvc.features.content_extractor import ContentExtractor
from rtvc.voice.blend_syntax import parse_blend
from tests.support.signals import RATE, compute_semitones, measure_mcd, measure_median_f0, synthesize_vowel

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(scope="module")
def john():
    return rtvc.load_voice("john")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("john:0.6,cori:0.4", [("john", 0.6), ("cori", 0.4)]),
        ("john:3, Smith, Jr:.5", [("john", 3), ("Smith, Jr", 0.5)]),
        (r"C:\voices\a.rtvc:1,D:\b.rtvc:2", [(r"C:\voices\a.rtvc", 1), (r"D:\b.rtvc", 2)]),
        (r"C:\voices\a.rtvc", []),
        (r"C:\1,2\3.rtvc", []),
        ("C:1.rtvc", []),
        ("john", []),
    ],
)
def test_blend_syntax(text, expected):
    assert parse_blend(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("john:1", "2 to 4 voices, not 1"),
        ("john:1,cori", "'cori' has no weight"),
        ("john:0,cori:0", "not all 0"),
        ("john:2,cori:-1", "at least 0"),
        ("john:1e999,cori:1", "must be numbers"),
        ("nobody:1,john:1", "no voice 'nobody'"),
    ],
)
def test_an_invalid_blend_is_refused(text, message):
    with pytest.raises(RtvcError, match=message):
        rtvc.load_voice(text)


def test_voices_of_different_timing_are_refused(voice):
    other = dataclasses.replace(voice, features=dataclasses.replace(voice.features, lookahead_ms=39))
    with pytest.raises(RtvcError, match="differ in lookahead_ms"):
        rtvc.blend_voices({voice: 1, other: 1})


def test_a_blend_cannot_be_extended(voice, sample):
    with pytest.raises(RtvcError, match="blend cannot be extended"):
        rtvc.train_voice((sample, RATE), extend=rtvc.blend_voices([(voice, 1), (voice, 1)]))


def test_the_spectrum_and_the_f0_move_from_one_parent_to_the_other(voice, john, sample):
    speech = sample[: 2 * RATE]
    first, last = (rtvc.convert(parent, speech, RATE) for parent in (john, voice))
    outputs = [rtvc.convert(rtvc.blend_voices({john: 1 - w, voice: w}), speech, RATE) for w in (0, 0.5, 1)]
    distances = np.array([[measure_mcd(output, parent) for output in outputs] for parent in (first, last)])
    assert (np.diff(distances[0]) > 0.5).all()
    assert (np.diff(distances[1]) < -0.5).all()
    assert max(distances[0, 0], distances[1, 2]) < 1
    expected_hz = np.sqrt(measure_median_f0(first) * measure_median_f0(last))
    assert compute_semitones(measure_median_f0(outputs[1]), expected_hz) == pytest.approx(0, abs=1)


def test_a_narrow_parent_keeps_its_spectrum_and_is_continued_by_the_wide_one(voice, sample):
    def trace_envelopes(each):
        converter, envelopes = rtvc.Converter(each, RATE, gate=False), []
        converter.observe_frames(lambda block: envelopes.append(block.envelopes.copy()))
        converter.process(sample[RATE // 2 : 3 * RATE // 2])
        return np.concatenate(envelopes)

    narrow = rtvc.train_voice((sample[: 3 * RATE], RATE), sample_rate=16_000)
    blended, expected, wide = map(trace_envelopes, (rtvc.blend_voices({narrow: 1, voice: 0}), narrow, voice))
    assert blended.shape[1] == wide.shape[1] > expected.shape[1]
    assert np.median((blended[:, :200] - expected[:, :200]).std(axis=1)) < 0.02
    assert np.median((blended[:, 260:320] - wide[:, 260:320]).std(axis=1)) < 0.02


def test_equal_encoders_run_once(voice, john, monkeypatch):
    calls, process = [], ContentExtractor.process
    monkeypatch.setattr(ContentExtractor, "process", lambda *arguments: calls.append(1) or process(*arguments))
    rtvc.Converter(rtvc.blend_voices({voice: 1, john: 1}), RATE).process(np.zeros(RATE // 10))
    assert len(calls) == 1


@pytest.mark.parametrize("latency", ["normal", "low"])
def test_the_output_does_not_depend_on_the_block_division_or_a_reset(voice, john, sample, latency):
    def convert_blocks(block_count):
        converter.reset()
        converter.set_blend_weights([0.1, 0.9])
        output = np.concatenate([converter.process(block) for block in np.array_split(sample[:RATE], block_count)])
        converter.set_blend_weights([0.5, 0.5])
        return output

    converter = rtvc.Converter(rtvc.blend_voices({voice: 1, john: 1}), RATE, latency=latency)
    assert converter.latency_samples == rtvc.Converter(voice, RATE, latency=latency).latency_samples
    np.testing.assert_array_equal(convert_blocks(1), convert_blocks(77))


def test_a_jump_of_the_weights_glides_in_the_same_converter(voice, john):
    converter = rtvc.Converter(rtvc.blend_voices({john: 1, voice: 0}), RATE, gate=False)
    processor, blocks, vowel = Processor(converter), [], synthesize_vowel(150, 1)
    converter.set_f0_statistics(dataclasses.replace(john.metadata.pitch, mean=np.log2(150)))
    before = processor.process(vowel)
    converter.observe_frames(lambda block: blocks.append(block.f0.copy()))
    assert processor.adopt_blend_weights(rtvc.blend_voices({john: 0, voice: 1}))
    after = processor.process(vowel)
    assert processor.converter is converter
    assert compute_semitones(measure_median_f0(after), 2**voice.metadata.pitch.mean) == pytest.approx(0, abs=0.5)
    assert np.abs(np.diff(12 * np.log2(np.concatenate(blocks)))).max() < 3
    steady_step = max(np.abs(np.diff(part[RATE // 2 :])).max() for part in (before, after))
    assert np.abs(np.diff(np.concatenate([before[-100:], after[: RATE // 2]]))).max() < 1.5 * steady_step
    assert not processor.adopt_blend_weights(rtvc.blend_voices({voice: 1, john: 1}))


def test_a_saved_blend_converts_like_its_text_without_its_parents(run_cli, sample):
    for name in "ab":
        Path(f"{name}.rtvc").write_bytes((FORMATS / "2-any-speaker.rtvc").read_bytes())
    text = "a.rtvc:3,b.rtvc:1"
    expected = rtvc.convert(text, sample[:RATE], RATE)
    assert run_cli("voices", text, "--save", "nobody").status == 0
    assert "--overwrite" in run_cli("voices", text, "--save", "nobody").stderr
    for name in "ab":
        Path(f"{name}.rtvc").unlink()
    np.testing.assert_array_equal(rtvc.convert("nobody", sample[:RATE], RATE), expected)
    assert rtvc.describe_voice("nobody")["about"] == "A blend of a 75%, b 25%"
    assert rtvc.load_voice("nobody:1,nobody:1").weights == (0.375, 0.125, 0.375, 0.125)


def test_the_command_line_converts_with_a_blend_and_a_preset(run_cli, voice, john):
    assert (
        run_cli("convert", SAMPLE_PATH, "--out", "a.wav", "--voice", "john:1,ljspeech:1", "--preset", "robot").status
        == 0
    )
    expected_hz = 2 ** ((john.metadata.pitch.mean + voice.metadata.pitch.mean) / 2)
    assert compute_semitones(measure_median_f0(*soundfile.read("a.wav")), expected_hz) == pytest.approx(0, abs=0.1)
