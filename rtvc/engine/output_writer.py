"""Writes to an output ring so that a late block leaves no gap and a discontinuity never clicks."""

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.engine.callbacks import OutputPort
from rtvc.engine.concealment import Concealer
from rtvc.engine.ring_buffer import RING_SECONDS

_FADE_SECONDS = 0.002


class OutputWriter:
    """Follows each block with a provisional continuation and fade-out, which the next block overwrites.

    If the worker is late, stalls or dies, the callback therefore plays them without computing anything.
    """

    def __init__(self, port: OutputPort) -> None:
        self.position: int | None = None  # of the next sample
        self.concealed_count = 0  # late blocks that the continuation covered
        self.discontinuity_count = 0
        self._port, self._fade_length = port, round(_FADE_SECONDS * port.sample_rate)
        phases = np.arange(1, self._fade_length + 1) / (self._fade_length + 1)
        self._fade_in = np.sin(np.pi / 2 * phases, dtype=np.float32) ** 2
        self._concealer = Concealer(port.sample_rate, self._fade_in[::-1])
        self._faded_in_count, self._is_interrupted = 0, True

    def seek(self, position: int) -> None:
        """Continue at `position` with a crossfade."""
        self.position, self._faded_in_count = position, 0

    def write(self, block: Floats, min_dropped_count: int = 0) -> int:
        """Write `block` less any part whose time has passed. Return the number of samples dropped."""
        assert self.position is not None
        port = self._port
        with port.lock:
            if dropped_count := min(max(port.timestamp[0] - self.position, min_dropped_count), len(block)):
                self.seek(self.position + dropped_count)
                block = block[dropped_count:]
            if (gap_length := self.position - port.final_end) > self._concealer.length:
                self.discontinuity_count += not self._is_interrupted
                self._is_interrupted = True
            elif dropped_count and gap_length > 0:
                self.concealed_count += 1
            if not len(block):
                return dropped_count
            if self._faded_in_count < self._fade_length:
                block = self._crossfade(self.position, block)
            samples = self._concealer.extend_block(block)
            port.ring.write_mono(self.position, samples)
            port.valid_end = self.position + len(samples)
            port.final_end = self.position = self.position + len(block)
        self._is_interrupted = False
        port.notify_callback()
        return dropped_count

    def _crossfade(self, position: int, block: Floats) -> Floats:
        """Return `block` faded in over what the ring holds at `position`, and silence the gap before it."""
        port, gains = self._port, self._fade_in[self._faded_in_count : self._faded_in_count + len(block)]
        gap_length = min(max(position - port.valid_end, 0), RING_SECONDS * port.sample_rate)
        port.ring.write_mono(position - gap_length, np.zeros(gap_length, np.float32))
        history = self._concealer.history
        history[:] = port.ring.read(position - len(history), len(history))[:, 0]
        previous = port.ring.read(position, len(gains))[:, 0].copy()
        previous[max(port.valid_end - position, 0) :] = 0
        self._faded_in_count += len(gains)
        return np.concatenate([previous * (1 - gains) + block[: len(gains)] * gains, block[len(gains) :]])
