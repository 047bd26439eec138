"""Dynamic time warping."""

from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Floats, Ints
from rtvc.dsp.jit import kernel


class WarpingPath(NamedTuple):
    source: Ints
    target: Ints
    cost: float  # the mean distance along the path


@kernel
def _accumulate_costs(costs: Floats, step_penalty: float) -> None:
    for i in range(costs.shape[0]):
        for j in range(costs.shape[1]):
            best = costs[i - 1, j - 1] if i and j else np.inf if i or j else 0.0
            if i:
                best = min(best, costs[i - 1, j] + step_penalty)
            if j:
                best = min(best, costs[i, j - 1] + step_penalty)
            costs[i, j] += best


@kernel
def _trace_back(costs: Floats, step_penalty: float, steps: Ints) -> int:
    """Fill the end of `steps`, (2, n), and return the index at which the path starts."""
    i, j, step = costs.shape[0] - 1, costs.shape[1] - 1, steps.shape[1]
    while True:
        step -= 1
        steps[0, step], steps[1, step] = i, j
        if i == 0 and j == 0:
            return step
        diagonal = costs[i - 1, j - 1] if i and j else np.inf
        down, left = costs[i - 1, j] + step_penalty if i else np.inf, costs[i, j - 1] + step_penalty if j else np.inf
        best = min(diagonal, down, left)
        i, j = (i - 1, j - 1) if diagonal == best else (i - 1, j) if down == best else (i, j - 1)


def compute_dtw_path(source: Floats, target: Floats, *, step_penalty: float = 0.15) -> WarpingPath:
    """Return the minimum-cost monotonic path through the Euclidean distances of two (frames, dimensions) arrays.

    `step_penalty` is the extra cost of a horizontal or vertical step, relative to the mean distance.
    """
    costs = np.asarray(source @ (-2 * target.T), np.float32)
    costs += np.square(source).sum(axis=1)[:, None]
    costs += np.square(target).sum(axis=1)
    np.sqrt(costs.clip(0, out=costs), out=costs)
    step_penalty *= float(costs.mean())
    _accumulate_costs(costs, step_penalty)
    steps = np.empty((2, sum(costs.shape)), np.int64)
    i, j = steps[:, _trace_back(costs, step_penalty, steps) :]
    return WarpingPath(i, j, float(np.linalg.norm(source[i] - target[j], axis=1).mean()))


def get_aligned_indices(path: WarpingPath) -> Ints:
    """Return, for each source frame, the middle one of its target frames."""
    return np.rint(np.bincount(path.source, path.target) / np.bincount(path.source)).astype(np.int64)
