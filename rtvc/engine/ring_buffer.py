"""A ring buffer with one writer and one reader. Positions count frames from the start of the stream."""

from collections.abc import Buffer

import numpy as np

from rtvc.core.array_types import Floats

RING_SECONDS = 2


class RingBuffer:
    """The worker uses arrays. Callbacks use bytes, because a memoryview copy costs a fraction of a NumPy call."""

    def __init__(self, frame_count: int, channels: int) -> None:
        self._frames = np.zeros((frame_count, channels), np.float32)
        self._bytes = self._frames.data.cast("B")
        self._frame_bytes = self._frames.strides[0]

    def write_mono(self, position: int, samples: Floats) -> None:
        """Write `samples` to the first two channels."""
        start = position % len(self._frames)
        head_count = min(len(samples), len(self._frames) - start)
        self._frames[start : start + head_count, :2] = samples[:head_count, None]
        if head_count < len(samples):
            self._frames[: len(samples) - head_count, :2] = samples[head_count:, None]

    def read(self, position: int, frame_count: int) -> Floats:
        """Return shape (frame_count, channels): a view, unless the range wraps."""
        start = position % len(self._frames)
        if (wrapped_count := start + frame_count - len(self._frames)) <= 0:
            return self._frames[start : start + frame_count]
        return np.concatenate([self._frames[start:], self._frames[:wrapped_count]])

    def write_bytes(self, position: int, data: Buffer, frame_count: int) -> None:
        start = position * self._frame_bytes % len(self._bytes)
        end = start + frame_count * self._frame_bytes
        if (wrapped_size := end - len(self._bytes)) <= 0:
            self._bytes[start:end] = data
        else:
            view = memoryview(data)
            self._bytes[start:], self._bytes[:wrapped_size] = view[:-wrapped_size], view[-wrapped_size:]

    def read_bytes(self, position: int, frame_count: int) -> memoryview | bytes:
        start = position * self._frame_bytes % len(self._bytes)
        end = start + frame_count * self._frame_bytes
        if (wrapped_size := end - len(self._bytes)) <= 0:
            return self._bytes[start:end]
        return b"".join((self._bytes[start:], self._bytes[:wrapped_size]))
