"""Removes the low-frequency noise that a voiced exemplar's envelope produces in an unvoiced frame."""

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import add_scaled
from rtvc.vocoder.synthesis import compute_highpass_log_gain

UNVOICED_CUTOFF_HZ = 550


@kernel
def _highpass_unvoiced_frames(envelopes: Floats, f0: Floats, voiced_fractions: Floats, log_gain: Floats) -> None:
    for frame in range(len(f0)):
        if f0[frame] == 0:
            add_scaled(envelopes[frame], np.float32(min(8 * voiced_fractions[frame], 1)), log_gain)


class UnvoicedHighpass(FrameStage):
    """High-passes the `envelopes` of unvoiced frames, in proportion to `voiced_fractions`."""

    def __init__(self, *, bins: int) -> None:
        self._log_gain = compute_highpass_log_gain(UNVOICED_CUTOFF_HZ, bins=bins)

    def process(self, block: FrameBlock) -> FrameBlock:
        _highpass_unvoiced_frames(block.envelopes, block.f0, block.voiced_fractions, self._log_gain)
        return block
