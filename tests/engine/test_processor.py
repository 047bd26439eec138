"""The live controls around the converter."""

import numpy as np
import pytest

import rtvc
from rtvc.engine.processor import Processor
from tests.support.signals import compute_semitones, measure_level_dbfs, measure_median_f0, synthesize_vowel


def set_parameter(name):
    return lambda processor: setattr(processor, "parameters", processor.parameters.replace_validated({name: -5}))


CONTROLS = {
    "mute": lambda processor: setattr(processor, "muted", True),
    "bypass": lambda processor: setattr(processor, "bypassed", True),
    "relearn": lambda processor: setattr(processor, "pitch_reset_requested", True),
    "voice": lambda processor: processor.switch_converter(rtvc.Converter(rtvc.load_voice("john"))),
} | {name: set_parameter(name) for name in ("pitch", "formant", "gain")}


def run_processor(processor, samples, controls):
    """Feed 128-sample blocks, applying `controls[index]` before the block of that index."""
    outputs = []
    for index, block in enumerate(samples.reshape(-1, 128)):
        controls.get(index, lambda processor: None)(processor)
        outputs.append(processor.process(block))
        assert len(outputs[-1]) == 128
    return np.concatenate(outputs)


@pytest.mark.parametrize("name", CONTROLS)
def test_controls_do_not_click(voice, name):
    """The voice has no energy above 18 kHz, and a click has."""
    output = run_processor(Processor(rtvc.Converter(voice)), synthesize_vowel(130, 2, 48_000), {375: CONTROLS[name]})
    spectrum = np.fft.rfft(output * np.hanning(len(output)))
    spectrum[np.fft.rfftfreq(len(output), 1 / 48_000) < 18_000] = 0
    assert np.abs(np.fft.irfft(spectrum)).max() < 1.8e-4
    before, after = output[24_000:48_000], output[60_000:]
    if name in ("voice", "pitch", "bypass"):
        assert compute_semitones(measure_median_f0(after, 48_000), measure_median_f0(before, 48_000)) < -4
    expected_level = -200 if name == "mute" else measure_level_dbfs(before) - 5 * (name == "gain")
    assert measure_level_dbfs(after) == pytest.approx(expected_level, abs=3)


def test_bypass_is_aligned_with_the_input_and_leaves_the_converted_stream_intact(voice):
    samples = synthesize_vowel(130, 1, 48_000)
    controls = {101: CONTROLS["bypass"], 200: lambda processor: setattr(processor, "bypassed", False)}
    actual = run_processor(Processor(rtvc.Converter(voice)), samples, controls)
    expected = rtvc.Converter(voice).process(samples)
    np.testing.assert_allclose(actual[:12_800], expected[:12_800], atol=1e-4)
    np.testing.assert_allclose(actual[15_000:25_600], samples[15_000:25_600], atol=1e-6)
    np.testing.assert_allclose(actual[27_000:], expected[27_000:], atol=1e-4)


@pytest.mark.parametrize("sample_rate", [8000, 16_000, 22_050, 44_100, 48_000, 96_000])
def test_aligned_blocks_give_the_converters_output_a_hop_earlier(voice, sample_rate):
    samples, reference = synthesize_vowel(130, 0.6, sample_rate), rtvc.Converter(voice, sample_rate)
    processor = Processor(rtvc.Converter(voice, sample_rate), aligned=True)
    blocks = np.split(samples, 60) if processor.block_length > 1 else [samples]
    actual = np.concatenate([processor.process(block) for block in blocks])
    assert len(actual) == len(samples)
    if sample_rate != 22_050:  # whose hop is not a whole number of samples
        assert processor.advance_length / sample_rate == pytest.approx(0.01, abs=0.0006)
        reference.process(np.zeros(len(rtvc.Converter(voice, sample_rate).process_eagerly(samples[:0])), np.float32))
    expected = reference.process(samples)[processor.advance_length :]
    np.testing.assert_allclose(actual[2 : len(expected)], expected[2:], atol=1e-4)


def test_a_low_compute_fraction_still_converts(voice, sample):
    outputs = []
    for compute_fraction in (1, 0.125):
        processor = Processor(rtvc.Converter(voice, 16_000))
        processor.compute_fraction = compute_fraction
        outputs.append(processor.process(sample))
    assert not np.array_equal(*outputs)
    assert measure_level_dbfs(outputs[1]) == pytest.approx(measure_level_dbfs(outputs[0]), abs=1.5)


def test_acoustic_feedback_is_bounded(voice):
    converter, block, outputs = rtvc.Converter(voice, 16_000), synthesize_vowel(150, 0.1), []
    for _ in range(100):
        outputs.append(converter.process(block))
        block = (10 * outputs[-1]).clip(-1, 1)
    assert max(map(measure_level_dbfs, outputs)) < -9
    assert np.abs(outputs).max() < 1
