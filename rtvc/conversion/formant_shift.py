"""Formant shifting by linear warping of the envelope's frequency axis."""

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import copy


@kernel
def shift_formants(envelopes: Floats, semitones: float, scratch: Floats) -> None:
    step, last = 2 ** (-semitones / 12), envelopes.shape[1] - 1
    for frame in range(len(envelopes)):
        copy(scratch, envelopes[frame])
        for k in range(last + 1):
            position = min(k * step, last - 1e-3)
            below = int(position)
            envelopes[frame, k] = scratch[below] + (position - below) * (scratch[below + 1] - scratch[below])


class FormantShift(FrameStage):
    """Shifts `envelopes` by `formant` semitones."""

    def process(self, block: FrameBlock) -> FrameBlock:
        shift_formants(block.envelopes, block.parameters.formant, np.empty(block.envelopes.shape[1], np.float32))
        return block
