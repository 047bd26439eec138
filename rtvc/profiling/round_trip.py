"""Measures the latency by playing chirps through the engine and locating them in its input."""

import contextlib
import time

import numpy as np

from rtvc.audio_io.routing import resolve_route
from rtvc.conversion.converter import Converter
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.engine.converter_loader import load_converter
from rtvc.engine.device_streams import DeviceStreams
from rtvc.engine.processor import Processor
from rtvc.settings.schema import Settings

_CHIRP_SECONDS, _CHIRP_AMPLITUDE = 0.1, 0.1
_CHIRP_START_HZ, _CHIRP_END_HZ = 300, 3300
_CHIRP_COUNT = 5
_PERIOD_SECONDS = 0.8  # also the longest measurable latency
_MIN_CORRELATION = 0.3
_MAX_DEVIATION_SECONDS = 0.003  # median absolute deviation among the chirps


class _ChirpProbe(Processor):
    """Outputs a periodic chirp and stores its input. It also converts the input, so that the timing is a session's."""

    def __init__(self, converter: Converter) -> None:
        super().__init__(converter, aligned=True)
        sample_rate = converter.sample_rate
        self._input_blocks: list[Floats] = []
        self._period_length, self._position = round(_PERIOD_SECONDS * sample_rate), 0
        times = np.arange(round(_CHIRP_SECONDS * sample_rate)) / sample_rate
        mean_frequencies = _CHIRP_START_HZ + (_CHIRP_END_HZ - _CHIRP_START_HZ) / 2 * times / _CHIRP_SECONDS
        self._chirp = _CHIRP_AMPLITUDE * np.hanning(len(times)) * np.sin(2 * np.pi * times * mean_frequencies)
        self._period = np.pad(self._chirp, (0, self._period_length - len(self._chirp))).astype(np.float32)

    def process(self, block: Floats) -> Floats:
        super().process(block)
        self._input_blocks.append(block)
        self._position += len(block)
        return self._period.take(np.arange(self._position - len(block), self._position), mode="wrap")

    def find_lags(self) -> list[int]:
        """Return the chirp's lag in samples, for each period after the first in which it was detected."""
        samples, length = np.concatenate(self._input_blocks), self._period_length
        lags = []
        for period in samples[: len(samples) // length * length].reshape(-1, length)[1:]:
            correlations = np.abs(np.fft.irfft(np.fft.rfft(period) * np.fft.rfft(self._period).conj(), length))
            lag = int(correlations.argmax())
            norm = np.linalg.norm(np.roll(period, -lag)[: len(self._chirp)]) * np.linalg.norm(self._chirp)
            if correlations[lag] > _MIN_CORRELATION * norm + 1e-9:
                lags.append(lag)
        return lags


def measure_round_trip_ms(settings: Settings) -> float:
    """Return the latency with the converter's. The chirps go to `settings.output`, never to the virtual microphone."""
    route = resolve_route(settings.replace_validated({"virtual_mic": False}), {}, allow_loop=True)
    source = route.devices["input"]
    probe = _ChirpProbe(load_converter(settings, source.sample_rate))
    with contextlib.closing(DeviceStreams(settings, route, probe)) as streams:
        streams.start()
        time.sleep((_CHIRP_COUNT + 1.5) * _PERIOD_SECONDS)
        streams.check_health()
    latencies = np.array(probe.find_lags()) / source.sample_rate
    if len(latencies) < 2 or np.median(np.abs(latencies - np.median(latencies))) > _MAX_DEVIATION_SECONDS:
        raise RtvcError(f"'{source.name}' did not pick up the test sound. Hold the headphones to it, or use a cable.")
    converter_seconds = (probe.converter.latency_samples - probe.advance_length) / source.sample_rate
    return 1000 * (float(np.median(latencies)) + converter_seconds)
