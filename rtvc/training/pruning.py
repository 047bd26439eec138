"""Selects a limited number of exemplars that covers the feature space."""

import dataclasses
import heapq
from typing import Any

import numpy as np

from rtvc.core.array_types import Bools, Ints
from rtvc.exemplar.search_index import compute_exemplar_keys
from rtvc.voice.model import Exemplars

_RUN_FRAMES = 25  # exemplars are kept in runs so that each has a successor
_CELL_BITS = 12


def _list_arrays(exemplars: Exemplars) -> list[Any]:
    return [exemplars.source, exemplars.delta_codes, exemplars.aperiodicity_codes, exemplars.usable]


def slice_exemplars(exemplars: Exemplars, rows: slice | Bools) -> Exemplars:
    """Return the frames at `rows`, without source envelopes."""
    return Exemplars(*(array[rows] for array in _list_arrays(exemplars)))


def concatenate_exemplars(parts: list[Exemplars]) -> Exemplars:
    """Return the frames of all `parts`, without source envelopes."""
    return Exemplars(*map(np.concatenate, zip(*map(_list_arrays, parts), strict=True)))


def split_into_runs(rows: Ints) -> list[Ints]:
    """Return indices into `rows`, in groups of consecutive frames."""
    segments = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows) > 1) + 1)
    return [run for segment in segments for run in np.array_split(segment, -(-len(segment) // _RUN_FRAMES))]


def _select_covering_runs(cells: Ints, runs: list[Ints], budget: int) -> Ints:
    """Greedily maximise the sum over cells of √(exemplars kept), which favours rare phones.

    The objective is submodular, so a run whose recomputed gain still tops the heap is the best.
    """
    counts, selected = np.zeros(2**_CELL_BITS), []
    histograms = [np.unique(cells[run], return_counts=True) for run in runs]
    heap = [(-np.inf, index) for index in range(len(runs))]
    while budget > 0:
        index = heapq.heappop(heap)[1]
        cell_indices, cell_counts = histograms[index]
        gain = float((np.sqrt(counts[cell_indices] + cell_counts) - np.sqrt(counts[cell_indices])).sum()) / (
            len(runs[index]) + 2
        )
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, index))
            continue
        counts[cell_indices] += cell_counts
        selected.append(runs[index][:budget])
        budget -= len(runs[index])
    return np.concatenate(selected)


def compact_exemplars(exemplars: Exemplars, usable: Bools, *, context: int) -> Exemplars:
    """Return only the exemplars in `usable`, and the frames that give them context."""
    needed = np.convolve(usable, np.ones(max(context, 2)))[max(context, 2) - 1 :] > 0  # 2 leaves a gap between runs
    return slice_exemplars(dataclasses.replace(exemplars, usable=usable), needed)


def prune_exemplars(exemplars: Exemplars, *, context: int, budget: int) -> Exemplars:
    usable, rows = exemplars.usable, np.flatnonzero(exemplars.usable)
    if len(rows) > budget:
        keys = compute_exemplar_keys(exemplars.source.astype(np.float32), rows, length=context)[1][:, :_CELL_BITS]
        cells = (keys > np.median(keys, axis=0)) @ 2 ** np.arange(_CELL_BITS)
        usable = np.zeros_like(usable)
        usable[rows[_select_covering_runs(cells, split_into_runs(rows), budget)]] = True
    return compact_exemplars(exemplars, usable, context=context)


def select_random_subset(exemplars: Exemplars, *, budget: int, seed: int) -> Exemplars:
    """The papers' selection. A smaller budget's exemplars are among a larger one's. Every frame stays, as context."""
    usable = np.zeros_like(exemplars.usable)
    usable[np.random.default_rng(seed).permutation(np.flatnonzero(exemplars.usable))[:budget]] = True
    return dataclasses.replace(exemplars, usable=usable)
