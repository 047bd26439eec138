"""Equations 7 and 8 over a few dozen candidate exemplars for each frame, warm-started from the previous frame."""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Floats, Ints
from rtvc.dsp.jit import kernel
from rtvc.dsp.prefetching import prefetch_vector
from rtvc.dsp.vector_ops import add_scaled, dot, sum_vector, zeros
from rtvc.exemplar.dictionary import Dictionary, get_exemplar
from rtvc.exemplar.search_index import SearchBuffers, create_search_buffers, find_nearest, insert_top_k
from rtvc.exemplar.solver import EPSILON, Activations, Solver, SolverSettings, allocate_activations

_NO_EXCLUDED_RANGES = np.zeros((1, 2), np.int64)


class PrunedState(NamedTuple):
    iterations: int
    sparsity: float
    warm_start_weight: float
    search_buffers: SearchBuffers
    candidate_scores: Floats  # (candidates,)
    top_rows: Ints  # (successors,): the previous frame's most active exemplars that have a successor
    top_activations: Floats  # (successors,): their activations, or zero
    ratio: Floats  # (length * width,): x / A h


@kernel
def _reconstruct_window(reconstruction: Floats, dictionary: Dictionary, rows: Ints, h: Floats) -> None:
    """reconstruction = A h"""
    reconstruction[:] = EPSILON
    for slot in range(len(rows)):
        if h[slot] > 0:
            add_scaled(reconstruction, h[slot], get_exemplar(dictionary, rows[slot]))


@kernel
def _update_activations(
    dictionary: Dictionary, rows: Ints, h: Floats, x: Floats, reconstruction: Floats, ratio: Floats, sparsity: float
) -> None:
    """Equation 8: h ← h ⊗ Aᵀ(x / A h) / (Aᵀ1 + λ). `reconstruction` holds A h, before and after."""
    for i in range(len(x)):
        ratio[i] = x[i] / reconstruction[i]
    for slot in range(len(rows)):
        if h[slot] > 0:
            row = rows[slot]
            h[slot] *= dot(get_exemplar(dictionary, row), ratio) / (dictionary.sums[row] + sparsity + EPSILON)
            h[slot] *= h[slot] > EPSILON
    _reconstruct_window(reconstruction, dictionary, rows, h)


@kernel
def _initialize_activations(state: PrunedState, rows: Ints, h: Floats) -> None:
    """Append the successors to the candidates in `rows`, and divide a total activation of 1 between the two groups.

    A successor that is also a candidate adds its activation to the candidate's slot.
    """
    candidate_count, previous_total = len(state.candidate_scores), sum_vector(state.top_activations) + EPSILON
    for slot in range(candidate_count):
        h[slot] = (1 - state.warm_start_weight) / candidate_count if state.candidate_scores[slot] > -np.inf else 0
    for rank in range(len(state.top_rows)):
        slot = candidate_count + rank
        rows[slot] = state.top_rows[rank] + 1 if state.top_activations[rank] > 0 else rows[0]
        h[slot] = 0
        for candidate in range(candidate_count):
            if rows[candidate] == rows[slot] and h[candidate] > 0:
                slot = candidate
                break
        h[slot] += state.warm_start_weight * state.top_activations[rank] / previous_total


@kernel
def _solve_frames(
    dictionary: Dictionary,
    state: PrunedState,
    compute_fraction: float,
    windows: Floats,
    excluded_ranges: Ints,
    out: Activations,
) -> None:
    index, buffers, scores = dictionary.search_index, state.search_buffers, state.candidate_scores
    probes = math.ceil(compute_fraction * len(buffers.top_leaves))
    for frame in range(len(windows)):
        x, rows, h, reconstruction = windows[frame], out.rows[frame], out.weights[frame], out.reconstructions[frame]
        rows[:] = index.leaf_rows[0, 0]
        excluded_range = excluded_ranges[frame % len(excluded_ranges)]
        find_nearest(index, buffers, probes, x, excluded_range, rows[: len(scores)], scores)
        _initialize_activations(state, rows, h)
        for slot in range(len(rows)):
            prefetch_vector(get_exemplar(dictionary, rows[slot]))
        _reconstruct_window(reconstruction, dictionary, rows, h)
        for _ in range(math.ceil(compute_fraction * state.iterations)):
            _update_activations(dictionary, rows, h, x, reconstruction, state.ratio, state.sparsity)
        state.top_activations[:] = 0
        for slot in range(len(rows)):
            if h[slot] > state.top_activations[-1] and dictionary.usable[rows[slot] + 1]:
                insert_top_k(state.top_rows, state.top_activations, rows[slot], h[slot])


class PrunedSolver(Solver):
    def __init__(self, dictionary: Dictionary, settings: SolverSettings) -> None:
        self._dictionary, self._slot_count = dictionary, settings.slot_count
        self.state = PrunedState(
            iterations=settings.iterations,
            sparsity=float(settings.sparsity),
            warm_start_weight=float(settings.warm_start_weight),
            search_buffers=create_search_buffers(dictionary.search_index, probes=settings.probes),
            candidate_scores=zeros(settings.candidates),
            top_rows=np.zeros(settings.successors, np.int64),
            top_activations=zeros(settings.successors),
            ratio=zeros(dictionary.window_size),
        )

    def solve(self, windows: Floats, excluded_ranges: Ints | None = None) -> Activations:
        out = allocate_activations(windows, self._slot_count)
        ranges = _NO_EXCLUDED_RANGES if excluded_ranges is None else np.ascontiguousarray(excluded_ranges, np.int64)
        windows = np.ascontiguousarray(windows, np.float32)
        _solve_frames(self._dictionary, self.state, float(self.compute_fraction), windows, ranges, out)
        return out
