"""Non-negative spectrogram deconvolution (Wu, Virtanen, Kinnunen, Chng and Li, 2013, equations 8 and 9).

Exemplars that end at different frames overlap and model the input jointly, and each contributes several target frames.
Here a frame is the mean of the exemplars that cover it, where the paper has their sum. The two differ only by a scale,
except at the edges, where the mean lets a stream solve its newest frames.
"""

import collections

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtvc.core.array_types import Floats, Ints
from rtvc.dsp.frame_stacking import stack_frames
from rtvc.exemplar.dense_solver import MIN_ACTIVATION
from rtvc.exemplar.dictionary import Dictionary, build_dense_matrix
from rtvc.exemplar.pruned_solver import PrunedSolver
from rtvc.exemplar.solver import EPSILON, Activations, Solver, SolverSettings


def _extract_windows(frames: Floats, length: int) -> Floats:
    return sliding_window_view(frames.ravel(), length * frames.shape[1])[:: frames.shape[1]].copy()


def deconvolve(h: Floats, a: Floats, windows: Floats, *, length: int, settings: SolverSettings) -> Floats:
    """Iterate the convolutive multiplicative update on consecutive (n, length * width) windows.

    Either h is (1, n, k) and a is (1, k, length * width), one dictionary for all frames, or h is (n, 1, k) and
    a is (n, k, length * width), separate candidates for each frame.
    """
    count, width, transposed = len(windows), windows.shape[1] // length, a.swapaxes(1, 2)
    x = np.concatenate([windows[0].reshape(length, width), windows[1:, -width:]])
    overlap_weights = (np.ones_like(x) / np.convolve(np.ones(count), np.ones(length))[:, None]).astype(np.float32)
    shape = *h.shape[:2], -1
    weighted_sums = _extract_windows(overlap_weights, length).reshape(shape) @ transposed
    denominator = weighted_sums + np.float32(settings.sparsity / length) + EPSILON
    for _ in range(settings.iterations):
        contributions, reconstruction = (h @ a).reshape(count, length, width), np.full_like(x, EPSILON)
        for shift in range(length):
            reconstruction[shift : shift + count] += contributions[:, shift]
        ratios = _extract_windows(x / reconstruction, length).reshape(shape)  # overlap_weights cancel in the ratio
        h = np.asarray(h * (ratios @ transposed) / denominator, np.float32)
        h *= h > MIN_ACTIVATION
    return h


class DeconvolutionSolver(Solver):
    """Solves all the frames of one call jointly, so it suits whole recordings only."""

    def __init__(self, dictionary: Dictionary, settings: SolverSettings) -> None:
        self._dictionary, self._settings = dictionary, settings
        self._rows, self._a = build_dense_matrix(dictionary)

    def solve(self, windows: Floats, excluded_ranges: Ints | None = None) -> Activations:
        length, row_count, frame_count = self._dictionary.length, len(self._dictionary.frames), len(windows)
        h = np.ones((1, frame_count, len(self._rows)), np.float32)
        h = deconvolve(h, self._a[None], windows, length=length, settings=self._settings)[0]
        weights = np.zeros((frame_count + length, row_count + length), np.float32)
        for shift in range(length):  # equation 9: an exemplar activates its adjacent rows in the adjacent frames
            weights[shift : shift + frame_count, self._rows + shift] += h
        weights = np.ascontiguousarray(weights[length // 2 :, length // 2 :][:frame_count, :row_count])
        return Activations(np.tile(np.arange(row_count), (frame_count, 1)), weights, windows)


class StreamingDeconvolutionSolver(Solver):
    """Jointly refines the pruned solver's last few frames. Earlier frames' exemplars extend into the current frame."""

    def __init__(self, dictionary: Dictionary, settings: SolverSettings) -> None:
        self._dictionary, self._settings = dictionary, settings
        self._pruned_solver, self._history_length = PrunedSolver(dictionary, settings), dictionary.length // 2 + 1
        self._history: collections.deque[tuple[Floats, Ints, Floats, Floats]]
        self._history = collections.deque(maxlen=self._history_length)

    def solve(self, windows: Floats, excluded_ranges: Ints | None = None) -> Activations:
        frames, length = self._dictionary.frames, self._dictionary.length
        self._pruned_solver.compute_fraction = self.compute_fraction
        initial = self._pruned_solver.solve(windows)
        shape = len(windows), self._history_length, initial.rows.shape[1]
        rows, weights = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        for frame, window in enumerate(windows):
            exemplars = stack_frames(frames, initial.rows[frame], length=length)
            self._history.append((window, initial.rows[frame], exemplars, initial.weights[frame].copy()))
            x, candidates, a, h = map(np.array, zip(*self._history, strict=True))
            h = deconvolve(h[:, None], a, x, length=length, settings=self._settings)[:, 0]
            for (*_, stored_weights), refined_weights in zip(self._history, h, strict=True):
                stored_weights[:] = refined_weights
            ages = np.arange(len(h))[::-1, None]
            rows[frame, : len(h)], weights[frame, : len(h)] = np.minimum(candidates + ages, len(frames) - 1), h
        return Activations(rows.reshape(len(windows), -1), weights.reshape(len(windows), -1), initial.reconstructions)
