"""The interface that every solver implements, its settings and its capabilities. This module does not load numba."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from rtvc.core.array_types import Floats, Ints

EPSILON = np.float32(1e-12)
LEAF_SIZE = 64  # exemplars in one leaf of the search index
_MAX_COUNT = 1000

SolverKind = Literal["pruned", "dense", "deconvolution", "streaming deconvolution"]


@dataclass(frozen=True)
class SolverCapabilities:
    """What callers need to know about a kind of solver."""

    real_time_on_cpu: bool
    supports_gpu: bool = False  # and may then run live with the Triton kernels
    chunk_seconds: int = 1  # the input to pass in one call; 1 s keeps the frames in the CPU cache
    needs_exemplar_runs: bool = False  # the warm start follows consecutive exemplars
    has_dense_equivalent: bool = False  # the dense solver minimises the same objective over the whole dictionary
    max_fit_frames: int = 6000  # the frames that training can afford to solve when it fits the residual map


_CAPABILITIES: dict[SolverKind, SolverCapabilities] = {
    "pruned": SolverCapabilities(
        real_time_on_cpu=True,
        supports_gpu=True,
        needs_exemplar_runs=True,
        has_dense_equivalent=True,
        max_fit_frames=24_000,
    ),
    "dense": SolverCapabilities(real_time_on_cpu=False, supports_gpu=True),
    "deconvolution": SolverCapabilities(real_time_on_cpu=False, chunk_seconds=20),
    "streaming deconvolution": SolverCapabilities(real_time_on_cpu=True, needs_exemplar_runs=True),
}


def get_capabilities(kind: SolverKind) -> SolverCapabilities:
    return _CAPABILITIES[kind]


@dataclass(frozen=True)
class SolverSettings:
    kind: SolverKind = "pruned"
    candidates: int = 32  # exemplars returned by the search
    successors: int = 16  # exemplars that follow the previous frame's largest activations
    probes: int = 24  # leaves of the index that the search scans
    iterations: int = 4
    sparsity: float = 0.1  # λ
    warm_start_weight: float = 0.5  # the fraction of the initial activation that goes to the successors

    def __post_init__(self) -> None:
        for name in ("candidates", "successors", "probes", "iterations"):
            if not 1 <= (count := getattr(self, name)) <= _MAX_COUNT:
                raise ValueError(f"{name}={count} is outside 1 to {_MAX_COUNT}")
        if self.candidates > LEAF_SIZE * self.probes:
            raise ValueError(f"candidates={self.candidates} exceeds {LEAF_SIZE} times probes={self.probes}")
        if not self.sparsity >= 0:
            raise ValueError(f"sparsity={self.sparsity} is not 0 or more")
        if not 0 <= self.warm_start_weight < 1:
            raise ValueError(f"warm_start_weight={self.warm_start_weight} is outside [0, 1)")

    @property
    def slot_count(self) -> int:
        """The activations that the pruned solver computes for each frame."""
        return self.candidates + self.successors

    @property
    def capabilities(self) -> SolverCapabilities:
        return get_capabilities(self.kind)


class Activations(NamedTuple):
    """A sparse solution for each frame."""

    rows: Ints  # (frames, slots): dictionary rows
    weights: Floats  # (frames, slots): h, zero in unused slots
    reconstructions: Floats  # (frames, length * width): A h


def allocate_activations(windows: Floats, slot_count: int) -> Activations:
    """Return an uninitialised result for `windows`."""
    shape = len(windows), slot_count
    return Activations(np.empty(shape, np.int64), np.empty(shape, np.float32), np.empty(windows.shape, np.float32))


class Solver(Protocol):
    """The solver of one stream."""

    compute_fraction: float = 1.0  # in (0, 1]: scales the probes and iterations, in solvers that can shed load

    def solve(self, windows: Floats, excluded_ranges: Ints | None = None) -> Activations:
        """Solve consecutive (frames, length * width) windows.

        `excluded_ranges`, (frames, 2), gives each frame a half-open range of dictionary rows to skip. Training uses it
        with the CPU's pruned and dense solvers; the others ignore it.
        """
