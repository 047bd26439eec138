"""The torch and Triton steps against the CPU solvers. Without a GPU, Triton's interpreter runs the kernels.

Needs only the solver's own dependencies: `pytest --noconftest tests/exemplar/test_device_solver.py`.
"""

import functools
import importlib.util
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from rtvc.dsp.frame_stacking import stack_frames
from rtvc.exemplar.dense_solver import DenseSolver
from rtvc.exemplar.device_solver import DeviceSolver, create_device_step
from rtvc.exemplar.dictionary import build_dictionary
from rtvc.exemplar.pruned_solver import PrunedSolver
from rtvc.exemplar.solver import SolverSettings

LENGTH, WIDTH = 3, 24
DEVICE = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
BACKENDS = ["torch", "triton"] if importlib.util.find_spec("triton") else ["torch"]
PRUNED, DENSE = SolverSettings(), SolverSettings("dense", iterations=7)

if DEVICE != "cuda":
    os.environ["TRITON_INTERPRET"] = "1"  # read when triton is imported


def create_step(backend, dictionary, settings, batch_size):
    module = importlib.import_module(f"rtvc.exemplar.{backend}_solver")
    step_class = getattr(module, f"{backend.title()}{settings.kind.title()}Step")
    return step_class(dictionary, settings, device=DEVICE, batch_size=batch_size)


def generate_frames(count, seed):
    walk = np.random.default_rng(seed).standard_normal((count + 6, WIDTH)).cumsum(axis=0)
    return np.exp((walk[6:] - walk[:-6]) / 3).astype(np.float32)


def generate_windows(count, seed):
    return stack_frames(generate_frames(count + LENGTH, seed), np.arange(count) + LENGTH, length=LENGTH)


@functools.cache
def create_dictionary(frame_count):
    """Return a dictionary in runs of 48 exemplars."""
    return build_dictionary(generate_frames(frame_count, seed=0), np.arange(frame_count) % 50 >= 2, length=LENGTH)


def get_state(solver):
    return np.array([solver.state.top_rows, solver.state.top_activations], np.float32)


def assert_same_weights(actual_rows, actual_weights, expected_rows, expected_weights):
    """Compare by dictionary row, since the order of the slots is not specified."""
    size = int(max(actual_rows.max(), expected_rows.max())) + 1
    actual = np.bincount(actual_rows.astype(int), actual_weights, size)
    np.testing.assert_allclose(actual, np.bincount(expected_rows.astype(int), expected_weights, size), 1e-3, 1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("exemplar_count", "settings", "frame_count"),
    [
        (20, PRUNED, 3),
        (9000, PRUNED, 18),
        (20_000, SolverSettings(candidates=5, successors=7, probes=3, iterations=2, sparsity=1.5), 4),
    ],
    ids=["fewer exemplars than candidates", "two blocks of streams", "more groups than probes"],
)
def test_pruned_step_matches_numba(backend, exemplar_count, settings, frame_count):
    dictionary = create_dictionary(exemplar_count)
    reference, step = PrunedSolver(dictionary, settings), create_step(backend, dictionary, settings, frame_count + 1)
    expected_results = []
    for frame, window in enumerate(generate_windows(frame_count, seed=1)):
        step.windows[frame], step.states[frame] = window, get_state(reference)
        expected_results.append((reference.solve(window[None]), get_state(reference)))
    step.run(frame_count)
    rows, weights, reconstructions = step.activations
    for frame, (expected, expected_state) in enumerate(expected_results):
        assert_same_weights(rows[frame], weights[frame], expected.rows[0], expected.weights[0])
        assert_same_weights(*step.next_states[frame], *expected_state)
        np.testing.assert_allclose(reconstructions[frame], expected.reconstructions[0], rtol=1e-3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_tied_scores_yield_distinct_candidates(backend):
    frames = np.ones((3000, WIDTH), np.float32)
    step = create_step(backend, build_dictionary(frames, np.arange(3000) >= 2, length=LENGTH), PRUNED, 1)
    step.windows[:] = 2
    step.run(1)
    assert len(set(step.activations.rows[0, step.activations.weights[0] > 0])) == PRUNED.candidates
    np.testing.assert_allclose(step.activations.reconstructions, 2, rtol=0.01)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter computes with numpy
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_degenerate_window_selects_only_usable_rows(backend, value):
    dictionary = create_dictionary(9000)
    solver = DeviceSolver(create_step(backend, dictionary, PRUNED, 1))
    actual = solver.solve(np.full((2, LENGTH * WIDTH), value, np.float32), solver.create_state())
    assert dictionary.usable[actual.rows].all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_dense_solver_matches_numpy_over_several_batches(backend):
    dictionary, windows = create_dictionary(150), generate_windows(7, seed=1)
    solver = DeviceSolver(create_step(backend, dictionary, DENSE, 5))
    actual, expected = solver.solve(windows, solver.create_state()), DenseSolver(dictionary, DENSE).solve(windows)
    np.testing.assert_array_equal(actual.rows, expected.rows)
    np.testing.assert_allclose(actual.weights, expected.weights, rtol=1e-3, atol=1e-7)
    np.testing.assert_allclose(actual.reconstructions, expected.reconstructions, rtol=1e-3)


def test_concurrent_streams_are_independent():
    dictionary = create_dictionary(9000)
    solver = DeviceSolver(create_device_step(dictionary, PRUNED, device=DEVICE, stream_count=3))
    inputs = [generate_windows(20 + 5 * seed, seed) for seed in range(5)]

    def solve_in_chunks(windows):
        state = solver.create_state()
        return np.concatenate([solver.solve(chunk, state).reconstructions for chunk in np.array_split(windows, 6)])

    with ThreadPoolExecutor(len(inputs)) as pool:
        for windows, actual in zip(inputs, pool.map(solve_in_chunks, inputs), strict=True):
            expected = PrunedSolver(dictionary, PRUNED).solve(windows).reconstructions
            np.testing.assert_allclose(actual, expected, rtol=1e-2)


@pytest.mark.parametrize("backend", BACKENDS if DEVICE == "cuda" else ["torch"])  # the interpreter is not thread-safe
def test_loading_solvers_does_not_disturb_a_running_one(backend):
    dictionary, windows = create_dictionary(9000), generate_windows(4, seed=1)
    playing, stop_event = DeviceSolver(create_step(backend, dictionary, PRUNED, 1)), threading.Event()
    expected = playing.solve(windows, playing.create_state())

    def play_until_stopped():
        while True:
            np.testing.assert_array_equal(playing.solve(windows, playing.create_state()).weights, expected.weights)
            if stop_event.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        playback = pool.submit(play_until_stopped)
        try:
            for _ in range(20 if DEVICE == "cuda" else 2):  # torch reuses its CUDA streams after 32
                create_step(backend, create_dictionary(150), DENSE, 2)
                loaded = DeviceSolver(create_step(backend, dictionary, PRUNED, 1))
                np.testing.assert_array_equal(loaded.solve(windows, loaded.create_state()).weights, expected.weights)
        finally:
            stop_event.set()
        playback.result()
