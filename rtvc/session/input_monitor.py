"""Detects a muted or narrowband microphone."""

import numpy as np

from rtvc.core.array_types import Floats

_SILENCE_TIMEOUT_SECONDS = 4
_ANALYSED_SPEECH_SECONDS = 4
_FRAME_SECONDS = 0.04
_MIN_SPEECH_POWER = 1e-5
_HIGH_BAND_HZ = 4500
_MIN_HIGH_BAND_FRACTION = 3e-6  # full-band speech has far more of its power above _HIGH_BAND_HZ
SILENCE_WARNING = (
    "The microphone gives nothing but digital silence. Check the system's microphone permission for this terminal, "
    "and any mute switch."
)
NARROWBAND_WARNING = (
    "The microphone has telephone quality, which makes words harder to follow. A Bluetooth headset in its hands-free "
    "profile does this; use a wired or built-in microphone."
)


class InputMonitor:
    def __init__(self, sample_rate: int) -> None:
        self.sample_rate, self._has_signal = sample_rate, False
        self._seconds = self._speech_seconds = self._high_band_energy = self._total_energy = 0.0
        self._noise_floor = np.inf

    def analyse_block(self, block: Floats) -> str | None:
        """Return a warning for the user, each at most once."""
        if self._speech_seconds >= _ANALYSED_SPEECH_SECONDS:
            return None
        start_seconds, seconds = self._seconds, len(block) / self.sample_rate
        self._seconds += seconds
        self._has_signal |= bool(block.any())
        if not self._has_signal:
            return SILENCE_WARNING if start_seconds < _SILENCE_TIMEOUT_SECONDS <= self._seconds else None
        for frame in np.array_split(block, max(round(seconds / _FRAME_SECONDS), 1)):
            self._accumulate_speech_spectrum(frame)
        is_narrowband = self._high_band_energy < _MIN_HIGH_BAND_FRACTION * self._total_energy
        if self._speech_seconds >= _ANALYSED_SPEECH_SECONDS and (is_narrowband or self.sample_rate <= 16_000):
            return NARROWBAND_WARNING
        return None

    def _accumulate_speech_spectrum(self, frame: Floats) -> None:
        power = float(frame.var())
        self._noise_floor = min(1.1 * self._noise_floor + 1e-9, power)  # tracks steady hum, which is not speech
        if power > max(_MIN_SPEECH_POWER, 10 * self._noise_floor):
            spectrum = np.abs(np.fft.rfft(frame * np.hanning(len(frame)))) ** 2
            self._high_band_energy += spectrum[np.fft.rfftfreq(len(frame), 1 / self.sample_rate) > _HIGH_BAND_HZ].sum()
            self._total_energy += spectrum.sum()
            self._speech_seconds += len(frame) / self.sample_rate
