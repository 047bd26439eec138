"""Equation 8 as in the paper: over every exemplar, for each frame independently, starting from h = 1."""

from typing import Any

import numpy as np

from rtvc.core.array_types import Floats, Ints
from rtvc.exemplar.dictionary import Dictionary, build_dense_matrix
from rtvc.exemplar.solver import EPSILON, Activations, Solver, SolverSettings

MIN_ACTIVATION = 1e-20  # smaller activations are set to zero, since denormal arithmetic is many times slower


def apply_multiplicative_updates(h: Any, a: Any, x: Any, denominator: Any, iterations: int) -> Any:
    """Iterate equation 8 on numpy arrays or torch tensors: h (..., n, k), a (..., k, d), x (..., n, d)."""
    for _ in range(iterations):
        h = h * ((x / (h @ a + float(EPSILON))) @ a.swapaxes(-1, -2)) / denominator
        h *= h > MIN_ACTIVATION
    return h


class DenseSolver(Solver):
    def __init__(self, dictionary: Dictionary, settings: SolverSettings) -> None:
        self._iterations = settings.iterations
        self._rows, self._a = build_dense_matrix(dictionary)
        self._denominator = self._a.sum(axis=1) + np.float32(settings.sparsity) + EPSILON

    def solve(self, windows: Floats, excluded_ranges: Ints | None = None) -> Activations:
        h = np.ones((len(windows), len(self._rows)), np.float32)
        if excluded_ranges is not None:
            h *= (self._rows < excluded_ranges[:, :1]) | (self._rows >= excluded_ranges[:, 1:])
        h = apply_multiplicative_updates(h, self._a, windows, self._denominator, self._iterations)
        return Activations(np.tile(self._rows, (len(h), 1)), h, h @ self._a)
