"""The columns of the page's scrolling spectrograms."""

import numpy as np

from rtvc.core.array_types import Floats

_COLUMN_SECONDS = 0.02
_BAND_EDGES_HZ = np.geomspace(500, 8500, 97) - 450  # from 50 to 8050 Hz, close to the mel scale
_LEVEL_RANGE_DB = -100, -20


def compute_columns(samples: Floats, sample_rate: int) -> list[list[int]]:
    """Return 96 band levels for each 20 ms of `samples`, with `_LEVEL_RANGE_DB` mapped to 0 to 255."""
    frame_length, columns = round(sample_rate * _COLUMN_SECONDS), []
    frequencies_hz = np.fft.rfftfreq(4 * frame_length, 1 / sample_rate)
    for frame in np.array_split(samples, max(round(len(samples) / frame_length), 1)):
        power = np.abs(np.fft.rfft(frame * np.hanning(len(frame)), 4 * frame_length) / frame_length) ** 2
        band_power = np.diff(np.interp(_BAND_EDGES_HZ, frequencies_hz, power.cumsum()))
        columns.append(np.interp(10 * np.log10(band_power + 1e-20), _LEVEL_RANGE_DB, (0, 255)).astype(int).tolist())
    return columns
