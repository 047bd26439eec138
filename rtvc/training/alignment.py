"""Alignment of two speakers' readings of the same sentences: DTW, refined by a linear map between the speakers."""

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.dtw import WarpingPath, compute_dtw_path
from rtvc.dsp.frame_stacking import stack_frames
from rtvc.dsp.regression import fit_ridge

_REFINEMENT_COUNT = 2
_MAX_COST_RATIO = 0.75


def is_same_sentence(source: Floats, target: Floats) -> bool:
    """Compare the DTW cost with that of the time-reversed target. For different sentences the ratio is near 1."""
    return compute_dtw_path(source, target).cost < _MAX_COST_RATIO * compute_dtw_path(source, target[::-1]).cost + 1e-9


def _stack_neighbours(frames: Floats) -> Floats:
    return stack_frames(np.pad(frames, ((1, 1), (0, 0)), "edge"), np.arange(len(frames)) + 2, length=3)


def align_utterances(sources: list[Floats], targets: list[Floats]) -> list[WarpingPath]:
    """Alternate between warping each pair and fitting one map from source frames to target frames."""
    paths = [compute_dtw_path(source, target) for source, target in zip(sources, targets, strict=True)]
    stacked = [_stack_neighbours(source) for source in sources]
    for _ in range(_REFINEMENT_COUNT):
        inputs = np.concatenate([frames[path.source] for frames, path in zip(stacked, paths, strict=True)])
        outputs = np.concatenate([frames[path.target] for frames, path in zip(targets, paths, strict=True)])
        matrix, bias = fit_ridge(inputs, outputs, penalty=0.05)
        paths = [
            compute_dtw_path(frames @ matrix + bias, target) for frames, target in zip(stacked, targets, strict=True)
        ]
    return paths
