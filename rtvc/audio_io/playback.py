"""Plays a clip on an output device."""

import contextlib
import io
import threading
from typing import Any

import numpy as np

from rtvc.audio_io.device_selection import choose_device
from rtvc.audio_io.devices import list_devices
from rtvc.audio_io.streams import start_stream
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.dsp.resampling import resample

_BUFFER_MS = 100
_TAIL_SECONDS = 0.25  # of silence, which pushes the clip through the device's buffer
_TIMEOUT_SECONDS = 5  # beyond the clip's duration
_POLL_SECONDS = 0.1


def play_clip(samples: Floats, sample_rate: int, requested_output: str | None) -> None:
    """Play mono `samples` on the device's first two channels, and return when they have been played."""

    def fill_buffer(buffer: Any, *_: object) -> None:
        data = remaining.read(len(buffer))
        buffer[:] = data.ljust(len(buffer), b"\0")
        if not data:
            finished.set()

    device = choose_device(list_devices(), "output", requested_output)
    mono = resample(samples, from_rate=sample_rate, to_rate=device.sample_rate)
    frames = np.zeros((len(mono) + round(_TAIL_SECONDS * device.sample_rate), device.get_stream_channels()), np.float32)
    frames[: len(mono), :2] = mono[:, None]
    remaining, finished = io.BytesIO(frames.tobytes()), threading.Event()
    with contextlib.closing(start_stream(device, frames.shape[1], fill_buffer, buffer_ms=_BUFFER_MS)):
        poll_count = round((len(frames) / device.sample_rate + _TIMEOUT_SECONDS) / _POLL_SECONDS)
        if not any(finished.wait(_POLL_SECONDS) for _ in range(poll_count)):  # on Windows, a long wait ignores Ctrl-C
            raise RtvcError(f"'{device.name}' stopped while playing. Check it, or choose another output.")
