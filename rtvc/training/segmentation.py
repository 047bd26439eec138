"""Viterbi segmentation of a frame sequence into a few classes."""

import numpy as np

from rtvc.core.array_types import Bools, Floats, Ints

_BLOCK_FRAMES = 10
_BOUNDARY_PENALTY_FACTOR = 0.4


def segment_frames(scores: Floats, boundary_mask: Bools, *, switch_penalty: float) -> Ints:
    """Return the class of each frame that maximises the summed (frames, classes) `scores`, less a penalty per switch.

    The class can change every _BLOCK_FRAMES frames, and at a lower penalty where `boundary_mask` marks a pause.
    """
    starts = np.flatnonzero(boundary_mask | (np.arange(len(scores)) % _BLOCK_FRAMES == 0))
    penalties = switch_penalty * np.where(boundary_mask[starts], _BOUNDARY_PENALTY_FACTOR, 1)
    totals = np.add.reduceat(scores, starts, dtype=np.float64)
    for block in range(1, len(starts)):
        totals[block] += np.maximum(totals[block - 1], totals[block - 1].max() - penalties[block])
    labels = totals.argmax(axis=1)
    for block in range(len(starts) - 2, -1, -1):
        if totals[block, labels[block + 1]] >= totals[block].max() - penalties[block + 1]:
            labels[block] = labels[block + 1]
    return labels.repeat(np.diff(starts, append=len(scores)))
