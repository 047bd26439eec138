import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from rtvc.dsp.frame_stacking import stack_frames
from rtvc.exemplar.dictionary import build_dictionary
from rtvc.exemplar.mixing import build_spectrum_table, mix_spectra
from rtvc.exemplar.pruned_solver import PrunedSolver
from rtvc.exemplar.quantization import dequantize_log_magnitudes, quantize_log_magnitudes
from rtvc.exemplar.search_index import KEY_SIZE
from rtvc.exemplar.solver import SolverSettings

LENGTH, WIDTH = 3, 20


def create_random_dictionary(exemplar_count, seed=0):
    frames = np.random.default_rng(seed).gamma(1, size=(exemplar_count + LENGTH - 1, WIDTH)).astype(np.float32)
    return build_dictionary(frames, np.arange(len(frames)) >= LENGTH - 1, length=LENGTH)


def expand_activations(activations, row_count):
    """Return the dense (frames, row_count) matrix of activations."""
    h = np.zeros((len(activations.rows), row_count))
    np.add.at(h, (np.arange(len(h))[:, None], activations.rows), activations.weights)
    return h


def compute_kl_divergence(x, reconstruction):
    return (x * np.log(x / reconstruction) - x + reconstruction).sum()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("iterations", "sparsity"), [(1, 0.0), (5, 0.1), (60, 3.0)])
def test_pruned_solver_matches_equation_8(seed, iterations, sparsity):
    dictionary, rows = create_random_dictionary(40, seed), np.arange(40) + LENGTH - 1
    x = np.random.default_rng(seed + 9).gamma(1, size=(1, LENGTH * WIDTH)).astype(np.float32)
    actual = PrunedSolver(dictionary, SolverSettings(candidates=40, iterations=iterations, sparsity=sparsity)).solve(x)
    a, h = stack_frames(dictionary.frames, rows, length=LENGTH).T.astype(np.float64), np.ones(40)
    for _ in range(iterations):
        h *= a.T @ (x[0] / (a @ h)) / (a.sum(axis=0) + sparsity)
    np.testing.assert_allclose(expand_activations(actual, len(dictionary.frames))[0, rows], h, rtol=1e-3, atol=1e-8)
    np.testing.assert_allclose(actual.reconstructions[0], a @ h, rtol=1e-4)


@pytest.mark.parametrize("exemplar_count", [1, 63, 64, 65, 129, 2500])
def test_index_holds_each_exemplar_once_under_its_key(exemplar_count):
    dictionary = create_random_dictionary(exemplar_count)
    index = dictionary.search_index
    is_entry = np.isfinite(index.leaf_keys[:, KEY_SIZE])
    rows = index.leaf_rows[is_entry]
    np.testing.assert_array_equal(np.sort(rows), np.flatnonzero(dictionary.usable))
    windows = stack_frames(dictionary.frames, rows, length=LENGTH).astype(np.float64)
    expected_keys = np.sqrt(windows / windows.sum(axis=1, keepdims=True)) @ index.axes.T
    np.testing.assert_allclose(index.leaf_keys.swapaxes(1, 2)[is_entry][:, :KEY_SIZE], expected_keys, atol=1e-5)


def test_index_does_not_depend_on_the_blas_thread_count(voice):
    dictionaries = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            dictionaries.append(build_dictionary(voice.exemplars.source, voice.exemplars.usable, length=voice.context))
    np.testing.assert_array_equal(dictionaries[0].search_index.leaf_rows, dictionaries[1].search_index.leaf_rows)
    np.testing.assert_allclose(
        dictionaries[0].search_index.leaf_keys, dictionaries[1].search_index.leaf_keys, rtol=2e-7
    )


def test_every_non_negative_float16_converts_exactly():
    frames = np.arange(0x7C00, dtype=np.uint16).view(np.float16).reshape(-1, 64)
    actual = build_dictionary(frames, np.ones(len(frames), bool), length=1).frames
    np.testing.assert_array_equal(actual, frames.astype(np.float32))


def test_search_finds_an_exemplar_unless_it_is_excluded(voice):
    dictionary = voice.dictionary
    rows = np.flatnonzero(dictionary.usable)[::97]
    windows = stack_frames(dictionary.frames, rows, length=dictionary.length)
    assert (PrunedSolver(dictionary, voice.solver).solve(windows).rows[:, 0] == rows).mean() > 0.95
    actual = PrunedSolver(dictionary, voice.solver).solve(windows, rows[:, None] + np.array([-5, 5]))
    assert (np.abs(actual.rows[:, : voice.solver.candidates] - rows[:, None]) >= 5).all()


def test_warm_start_converges_faster_on_a_run_of_exemplars():
    dictionary = create_random_dictionary(3000)
    windows = stack_frames(dictionary.frames, np.arange(500, 560), length=LENGTH)

    def measure_divergence(warm_start_weight):
        solver = PrunedSolver(dictionary, SolverSettings(iterations=2, warm_start_weight=warm_start_weight))
        return compute_kl_divergence(windows, solver.solve(windows).reconstructions)

    assert measure_divergence(0.5) < 0.5 * measure_divergence(0.0)


def test_mix_matches_equation_10():
    dictionary, generator, compression = create_random_dictionary(30), np.random.default_rng(1), 0.4
    windows = generator.gamma(9, size=(4, LENGTH * WIDTH)).astype(np.float32)
    activations = PrunedSolver(dictionary, SolverSettings(iterations=1)).solve(windows)
    codes, actual = quantize_log_magnitudes(generator.uniform(-9, 1, (32, 257))), np.empty((4, 257), np.float32)
    mix_spectra(build_spectrum_table(codes, compression=compression), activations, actual)
    h, magnitudes = expand_activations(activations, 32), np.exp(dequantize_log_magnitudes(codes).astype(float))
    expected = np.log(h / h.sum(axis=1, keepdims=True) @ magnitudes**compression) / compression
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize(("name", "value"), [("probes", 0), ("sparsity", np.nan), ("warm_start_weight", 1.0)])
def test_invalid_setting_is_named_with_its_value(name, value):
    with pytest.raises(ValueError, match=f"{name}={value}"):
        SolverSettings(**{name: value})


def test_capabilities_load_neither_llvm_nor_torch():
    program = """
import sys
sys.modules.update(llvmlite=None, torch=None)
from rtvc.exemplar.devices import can_run_live
print([kind for kind in ("pruned", "dense", "deconvolution", "streaming deconvolution") if can_run_live(kind)])
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.strip() == "['pruned', 'streaming deconvolution']"
