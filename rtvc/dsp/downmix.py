"""Downmix to mono, for devices and files.

Averaging would halve a microphone that is on one channel and cancel one wired in antiphase. The loudest channel is
selected instead, with hysteresis and a crossfade.
"""

import numpy as np

from rtvc.core.array_types import Doubles, Floats, Ints
from rtvc.core.errors import RtvcError
from rtvc.dsp.jit import kernel
from rtvc.dsp.stage import Stage

_POWER_TIME_CONSTANT_SECONDS = 0.5
_FADE_SECONDS = 0.002
_SWITCH_POWER_RATIO = 3.0


@kernel
def _mix_loudest_channel(
    out: Floats,
    block: Floats,
    powers: Doubles,
    previous_samples: Doubles,
    weights: Doubles,
    selected: Ints,
    sample_rate: int,
) -> None:
    for i in range(len(out)):
        mixed = 0.0
        for channel in range(len(powers)):
            x = block[i, channel] if abs(block[i, channel]) < 1e3 else 0.0
            # The power of the difference, so that an idle channel's DC offset or hum is not selected.
            powers[channel] += ((x - previous_samples[channel]) ** 2 + 1e-20 - powers[channel]) / (
                _POWER_TIME_CONSTANT_SECONDS * sample_rate
            )
            previous_samples[channel] = x
            if powers[channel] > _SWITCH_POWER_RATIO * powers[selected[0]]:
                selected[0] = channel
            step = (1 if channel == selected[0] else -1) / (_FADE_SECONDS * sample_rate)
            weights[channel] = min(max(weights[channel] + step, 0), 1)
            mixed += weights[channel] * x
        out[i] = mixed


class Downmix(Stage[Floats, Floats]):
    def __init__(self, name: str, *, channels: int, sample_rate: int, input_channel: int | None = None) -> None:
        """`input_channel` counts from 1."""
        if input_channel and input_channel > channels:
            raise RtvcError(f"{name} has no channel {input_channel}. Choose an input channel from 1 to {channels}.")
        self._columns = slice(input_channel - 1, input_channel) if input_channel else slice(None)
        self._channel_count, self._sample_rate = 1 if input_channel else channels, sample_rate
        self.reset()

    def reset(self) -> None:
        count = self._channel_count
        self._state = np.zeros(count), np.zeros(count), np.eye(1, count)[0], np.zeros(1, np.int64), self._sample_rate

    def process(self, block: Floats) -> Floats:
        """Map (samples, channels) to (samples,). Non-finite and out-of-range samples become zero."""
        out = np.empty(len(block), np.float32)
        _mix_loudest_channel(out, np.ascontiguousarray(block[:, self._columns]), *self._state)
        return out
