"""The power of each frame."""

from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.framing import get_frame_end, get_window_start
from rtvc.dsp.jit import kernel

SILENT_POWER = 1e-16
_WINDOW_LENGTH = 384  # two periods at 83 Hz, which suppresses ripple at F0


class PowerMeterState(NamedTuple):
    hop_length: int
    lookahead: int
    window: Floats


def create_power_meter_state(*, hop_length: int, lookahead: int) -> PowerMeterState:
    window = np.hanning(_WINDOW_LENGTH + 2)[1:-1]
    return PowerMeterState(hop_length, lookahead, (window / window.sum()).astype(np.float32))


@kernel
def measure_power(state: PowerMeterState, signal: Floats, powers: Floats) -> None:
    for frame in range(len(powers)):
        samples = signal[
            get_window_start(
                get_frame_end(signal, state.hop_length, frame, len(powers)), state.lookahead, _WINDOW_LENGTH
            ) :
        ]
        power = np.float32(SILENT_POWER)
        for i in range(_WINDOW_LENGTH):
            power += state.window[i] * samples[i] ** 2
        powers[frame] = power
