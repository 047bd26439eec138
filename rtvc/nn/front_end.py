"""The content encoder's input: the log mel spectrum of the newest samples."""

from dataclasses import dataclass

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.core.invariants import require
from rtvc.dsp.mel import compute_mel_edges_hz


@dataclass(frozen=True)
class FrontEnd:
    """A frame is log(mel power + floor) * scale + offset, of the `fft_size` samples that end at its hop."""

    sample_rate: int = 16_000
    hop_length: int = 160
    fft_size: int = 512
    decay_length: int = 96
    bands: int = 80
    low_hz: float = 40.0
    high_hz: float = 7_600.0
    floor: float = 1e-8
    scale: float = 0.25
    offset: float = 1.5

    def __post_init__(self) -> None:
        require(0 < self.decay_length < self.fft_size <= 1024 and 0 < self.bands <= 512, "valid front-end sizes")
        require(0 <= self.low_hz < self.high_hz <= self.sample_rate / 2 and self.floor > 0, "a valid mel range")

    def build_window(self) -> Floats:
        """Return an asymmetric Hann window. Its short decay keeps the delay low."""
        rise_length = self.fft_size - self.decay_length
        halves = (
            np.hanning(2 * rise_length + 1)[1 : rise_length + 1],
            np.hanning(2 * self.decay_length + 3)[self.decay_length + 2 : -1],
        )
        return np.concatenate(halves).astype(np.float32)

    def compute_edges_hz(self) -> Floats:
        return compute_mel_edges_hz(self.bands, low_hz=self.low_hz, high_hz=self.high_hz)
