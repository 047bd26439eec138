import numpy as np
import pytest

from rtvc.dsp.resampling import resample
from rtvc.session.input_monitor import NARROWBAND_WARNING, SILENCE_WARNING, InputMonitor
from tests.support.signals import RATE, generate_noise, scale_to_level


def collect_warnings(samples, sample_rate):
    monitor, blocks = InputMonitor(sample_rate), np.array_split(samples, 8 * len(samples) // sample_rate)
    return [warning for block in blocks if (warning := monitor.analyse_block(block))]


def test_digital_silence_is_reported_once():
    assert collect_warnings(np.zeros(480_000, np.float32), 48_000) == [SILENCE_WARNING]


@pytest.mark.parametrize(
    ("microphone_rate", "device_rate", "expected"),
    [(8_000, 8_000, [NARROWBAND_WARNING]), (8_000, 48_000, [NARROWBAND_WARNING]), (RATE, 48_000, [])],
)
def test_narrowband_speech_is_reported_once(sample, microphone_rate, device_rate, expected):
    speech = resample(np.tile(sample, 3), from_rate=RATE, to_rate=microphone_rate)
    assert collect_warnings(resample(speech, from_rate=microphone_rate, to_rate=device_rate), device_rate) == expected


def test_noise_and_hum_are_not_reported():
    assert collect_warnings(scale_to_level(generate_noise(10, 48_000), -80), 48_000) == []
    assert collect_warnings(scale_to_level(np.sin(np.arange(480_000) / 100), -35), 48_000) == []
