"""The noise gate as a pipeline stage."""

import copy
from typing import Self

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.dsp.framing import SAMPLES_PER_MS
from rtvc.dsp.noise_gate import create_gate_state, run_gate

_MIN_VOICED_FRACTION = 0.7  # at or above this, a periodic frame is speech, and not hum or a click


class NoiseGate(FrameStage):
    """Sets `gate_gains`, `noise_mask` and `bass_mask`. Zeroes `f0` where the gate is closed, and in hum and clicks."""

    def __init__(self, *, hop_ms: int) -> None:
        self._hop_length = hop_ms * SAMPLES_PER_MS
        self.reset()

    def reset(self) -> None:
        self._state = create_gate_state(hop_length=self._hop_length)

    def copy_adaptive_state(self, other: Self) -> None:
        self._state = copy.deepcopy(other._state)._replace(hop_length=self._hop_length)

    def process(self, block: FrameBlock) -> FrameBlock:
        analysis, gains, masks = block.analysis, np.empty_like(block.f0), np.empty((3, len(block.f0)), bool)
        f0 = analysis.f0_candidates_hz * (analysis.f0 > 0)  # `analysis.f0` is clipped above 50 Hz mains
        run_gate(self._state, analysis.signal, f0, analysis.powers, gains, masks)  # always tracks the floor
        block.noise_mask, click_mask, block.bass_mask = masks[0], masks[1], masks[2]
        if block.parameters.gate:
            block.f0[
                (gains == 0) | ((block.noise_mask | click_mask) & (block.voiced_fractions < _MIN_VOICED_FRACTION))
            ] = 0
        else:
            gains[:] = 1
        block.gate_gains = gains
        return block
