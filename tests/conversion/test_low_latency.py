"""`latency="low"`: the converter predicts each frame from the previous one."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtvc
from rtvc.cli.main import main
from rtvc.core.paths import SAMPLE_PATH
from tests.support.signals import (
    RATE,
    measure_envelope_delay,
    measure_level_dbfs,
    measure_mcd,
    measure_spectral_delay,
    synthesize_vowel,
)


@pytest.fixture(params=["any-speaker", "paired"])
def voice_and_speech(request):
    """A voice, and speech from a speaker that it supports."""
    if request.param == "any-speaker":
        return request.getfixturevalue("voice"), request.getfixturevalue("sample")
    paths = sorted((request.getfixturevalue("speakers") / "bdl/more").iterdir())[:2]
    return request.getfixturevalue("paired_voice"), np.concatenate([soundfile.read(path)[0] for path in paths])


def test_spectral_and_envelope_delay_both_fall(voice_and_speech):
    voice, speech = voice_and_speech
    normal, low = (rtvc.Converter(voice, RATE, latency=latency) for latency in ("normal", "low"))
    normal_output, low_output = normal.process(speech), low.process(speech)
    for measure_delay in (measure_spectral_delay, lambda *pair: measure_envelope_delay(*pair, RATE)[0]):
        assert measure_delay(speech, low_output) == pytest.approx(1000 * low.latency_samples / RATE, abs=3)
        assert measure_delay(speech, normal_output) - measure_delay(speech, low_output) >= 5
    assert measure_level_dbfs(low_output) == pytest.approx(measure_level_dbfs(normal_output), abs=1.5)
    assert measure_mcd(low_output, normal_output) < 5


def test_output_does_not_depend_on_block_division(voice_and_speech):
    voice, speech = voice_and_speech[0], voice_and_speech[1][: 2 * RATE]
    converter = rtvc.Converter(voice, RATE, latency="low")
    blocks = [converter.process(block) for block in np.array_split(speech, 701)]
    converter.reset()
    np.testing.assert_allclose(np.concatenate(blocks), converter.process(speech), atol=1e-4)


def test_prediction_does_not_overshoot_an_onset(voice):
    samples = np.concatenate([np.zeros(RATE // 4), synthesize_vowel(140, 0.25, dbfs=-30)] * 6)
    output = rtvc.convert(voice, samples, RATE, latency="low")
    assert max(measure_level_dbfs(part) for part in np.array_split(output, 100)) < -30 + 8


def test_the_flag_reaches_files_and_keeps_their_timing(voice):
    assert main(["convert", str(SAMPLE_PATH), "--out", "low.wav", "--latency", "low"]) == 0
    (original, rate), converted = soundfile.read(SAMPLE_PATH), soundfile.read("low.wav")[0]
    np.testing.assert_allclose(converted, rtvc.convert(voice, original, rate, latency="low"), atol=1e-3)
    assert abs(measure_envelope_delay(original, converted, rate)[0]) <= 4


def test_format_1_voice_supports_low_latency(sample):
    voice = rtvc.load_voice(Path(__file__).parents[1] / "formats/1-paired.rtvc")
    low_output, normal_output = (
        rtvc.Converter(voice, RATE, latency=latency).process(sample) for latency in ("low", "normal")
    )
    assert measure_envelope_delay(low_output, normal_output, RATE)[0] > 2


def test_a_voice_without_successors_is_refused(voice):
    scattered = voice.exemplars.usable & (np.arange(len(voice.exemplars.usable)) % 2 == 0)
    voice = dataclasses.replace(voice, exemplars=dataclasses.replace(voice.exemplars, usable=scattered))
    with pytest.raises(rtvc.RtvcError, match="latency 'low' needs"):
        rtvc.Converter(voice, latency="low")
