"""The Converter's contract."""

import functools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtvc
from rtvc.dsp.resampling import resample
from tests.support.signals import (
    RATE,
    generate_noise,
    measure_envelope_delay,
    measure_level_dbfs,
    measure_peak_correlation,
    measure_spectral_delay,
    synthesize_vowel,
)


def process_in_blocks(converter, samples, sizes):
    blocks = np.split(samples, [edge for edge in np.cumsum(sizes) if edge < len(samples)])
    outputs = [converter.process(block) for block in blocks]
    assert [(output.dtype, len(output)) for output in outputs] == [(np.float32, len(block)) for block in blocks]
    return np.concatenate(outputs)


@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 44_100, 48_000, 192_000])
def test_single_sample_blocks_give_the_one_shot_output(voice, sample, rate):
    samples = resample(sample[: RATE // 2], from_rate=RATE, to_rate=rate)
    expected = rtvc.Converter(voice, rate).process(samples)
    assert measure_level_dbfs(expected) > -35
    actual = process_in_blocks(rtvc.Converter(voice, rate), samples, [rate // 5] + [1] * (rate // 20))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@functools.cache
def load_cached_voice(path_or_name):
    return rtvc.load_voice(path_or_name)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    voice_name=st.sampled_from(["ljspeech", *sorted((Path(__file__).parents[1] / "formats").glob("*.rtvc"))]),
    rate=st.sampled_from([16_000, 44_100, 48_000]) | st.integers(8_000, 192_000),
    latency=st.sampled_from(["normal", "low"]),
    sizes=st.lists(st.integers(0, 3) | st.integers(0, 3000), min_size=1, max_size=60),
)
def test_output_does_not_depend_on_block_division(sample, voice_name, rate, latency, sizes):
    samples = resample(sample[: RATE // 2], from_rate=RATE, to_rate=rate)
    converter = rtvc.Converter(load_cached_voice(voice_name), rate, latency=latency)
    expected = converter.process(samples)
    converter.reset()
    np.testing.assert_allclose(process_in_blocks(converter, samples, sizes), expected, atol=1e-4)


@pytest.mark.parametrize("voice_name", ["ljspeech", "john:0.6,cori:0.4"])
def test_threads_give_the_single_thread_output(sample, voice_name):
    """The blend's weights move, so a stage that read another block's would change the F0."""

    def convert_blocks(thread_count):
        converter = rtvc.Converter(load_cached_voice(voice_name), RATE)
        if converter.voice.parents:
            converter.set_blend_weights([0.1, 0.9])
        blocks = np.split(sample[: 4 * RATE + 7], [0, 5, 30_000])
        return np.concatenate(list(converter.process_latency_compensated(blocks, thread_count=thread_count)))

    np.testing.assert_allclose(convert_blocks(3), convert_blocks(1), atol=1e-4)


def test_eager_output_is_the_same_stream_and_never_behind_the_input(voice, sample):
    converter, blocks = rtvc.Converter(voice, RATE), np.split(sample[:RATE], 400)
    outputs = [converter.process_eagerly(block) for block in blocks]
    surplus = np.cumsum([len(output) - len(block) for output, block in zip(outputs, blocks, strict=True)])
    assert surplus.min() >= 0
    assert surplus.max() > 100
    np.testing.assert_allclose(
        np.concatenate(outputs)[:RATE], rtvc.Converter(voice, RATE).process(sample[:RATE]), atol=1e-4
    )


def test_copied_adaptive_state_keeps_the_gate_closed(voice):
    noise = 0.015 * generate_noise(3)  # loud enough to count as speech until the floor is known
    old, new, untrained = (rtvc.Converter(voice, RATE) for _ in range(3))
    old.process(noise)
    new.copy_adaptive_state(old)
    assert not new.process(noise[: RATE // 2]).any()
    assert untrained.process(noise[: RATE // 2]).any()


def test_voice_name_and_text_sample_rate_are_accepted(voice, sample):
    actual = rtvc.convert("ljspeech", sample[:RATE], str(RATE), gate=np.True_)
    np.testing.assert_array_equal(actual, rtvc.convert(voice, sample[:RATE], RATE))


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 48_000])
def test_declared_latency_is_the_real_delay(voice, sample, rate):
    samples, converter = resample(sample, from_rate=RATE, to_rate=rate), rtvc.Converter(voice, rate)
    delay, match = measure_envelope_delay(samples, converter.process(samples), rate)
    assert match > 0.85
    assert delay == pytest.approx(1000 * converter.latency_samples / rate, abs=3)


def test_spectral_delay_is_within_the_declared_latency(voice, sample):
    converter = rtvc.Converter(voice, RATE)
    assert measure_spectral_delay(sample, converter.process(sample)) <= 1000 * converter.latency_samples / RATE + 3


def test_convert_equals_the_latency_compensated_stream_after_reset(voice, sample):
    converter = rtvc.Converter(voice, RATE)
    converter.process(synthesize_vowel(300))
    converter.reset()
    stream = np.concatenate([converter.process(sample), converter.flush()])
    np.testing.assert_array_equal(rtvc.convert(voice, sample, RATE), stream[converter.latency_samples :])


@pytest.mark.parametrize("length", [0, 1, 100, 400])
def test_recordings_shorter_than_the_latency_keep_their_length(voice, length):
    assert len(rtvc.convert(voice, np.full(length, 0.1), RATE)) == length


def test_output_is_uncorrelated_with_the_input_waveform(voice, sample):
    assert measure_peak_correlation(sample, rtvc.convert(voice, sample, RATE)) < 0.2


PATHOLOGICAL_SIGNALS = {
    "nan": np.where(generate_noise(1) > 2, np.nan, synthesize_vowel(150)),
    "infinite": np.where(generate_noise(1) > 2, np.inf, synthesize_vowel(150)),
    "huge": 1e30 * generate_noise(1),
    "clipped": (40 * synthesize_vowel(110)).clip(-1, 1),
    "tone": np.sin(np.arange(RATE) * 0.4),
    "nyquist": (-1.0) ** np.arange(RATE),
    "offset": np.ones(RATE),
}


@pytest.mark.parametrize("rate", [16_000, 44_100])
@pytest.mark.parametrize("name", PATHOLOGICAL_SIGNALS)
def test_pathological_input_gives_bounded_output_and_recovers(voice, sample, name, rate):
    converter = rtvc.Converter(voice, rate, gain=24)
    output = converter.process(PATHOLOGICAL_SIGNALS[name])
    assert np.abs(output).max() <= 1
    assert measure_level_dbfs(output) < -8
    converter.adjust(gain=0)
    speech = resample(sample[: 4 * RATE], from_rate=RATE, to_rate=rate)
    assert measure_envelope_delay(speech[rate:], converter.process(speech)[rate:], rate)[1] > 0.8


@pytest.mark.parametrize("gate", [True, False])
def test_digital_silence_stays_silent(voice, gate):
    assert not rtvc.Converter(voice, gate=gate).process(np.zeros(48_000)).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_rate": 4000}, "'sample_rate' is 4000"),
        ({"sample_rate": "fast"}, "'sample_rate' is 'fast'"),
        ({"sample_rate": None}, "'sample_rate' is None"),
        ({"voice": None}, "'voice' is None"),
        ({"voice": "nobody"}, "no voice 'nobody'"),
        ({"pich": 1}, "Did you mean 'pitch'"),
        ({"latency": "none"}, "'latency' is 'none'"),
        ({"pitch": float("nan")}, "from -24 to 24"),
        ({"samples": np.zeros((9, 2))}, r"'samples' is float64 of shape \(9, 2\)"),
        ({"samples": np.zeros(9, np.int16)}, "int16"),
    ],
)
def test_invalid_arguments_are_named(voice, arguments, message):
    with pytest.raises(rtvc.RtvcError, match=message):
        rtvc.convert(**{"voice": voice, "samples": np.zeros(9), "sample_rate": RATE} | arguments)
