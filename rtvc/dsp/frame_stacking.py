"""Equation 11: an observation is several consecutive frames, stacked."""

import numpy as np

from rtvc.core.array_types import Floats, Ints
from rtvc.dsp.jit import kernel
from rtvc.dsp.stage import Stage
from rtvc.dsp.vector_ops import copy, zeros


@kernel
def _slide_window(out: Floats, window: Floats, frames: Floats) -> None:
    width = frames.shape[1]
    for frame in range(len(frames)):
        copy(window[: len(window) - width], window[width:])
        copy(window[len(window) - width :], frames[frame])
        copy(out[frame], window)


class FrameStacker(Stage[Floats, Floats]):
    def __init__(self, *, length: int, width: int) -> None:
        self._window = zeros(length * width)

    def reset(self) -> None:
        self._window[:] = 0

    def process(self, frames: Floats) -> Floats:
        """Map (frames, width) to (frames, length * width): the window that ends at each frame, oldest frame first."""
        out = np.empty((len(frames), len(self._window)), np.float32)
        _slide_window(out, self._window, frames)
        return out


def stack_frames(frames: Floats, rows: Ints, *, length: int) -> Floats:
    """Return the (len(rows), length * width) windows that end at `rows`."""
    return np.asarray(frames[rows[:, None] + np.arange(1 - length, 1)].reshape(len(rows), -1), np.float32)
