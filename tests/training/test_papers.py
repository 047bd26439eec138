"""The papers' methods."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

import rtvc
from rtvc.audio_io.reader import read_audio
from rtvc.dsp.regression import fit_partial_least_squares
from rtvc.exemplar.deconvolution import deconvolve
from rtvc.exemplar.dense_solver import DenseSolver
from rtvc.exemplar.dictionary import build_dictionary
from rtvc.exemplar.pruned_solver import PrunedSolver
from rtvc.exemplar.solver import SolverSettings
from rtvc.settings.schema import PAPER_METHODS
from tests.support.signals import RATE, measure_mcd


def list_first_recordings(speakers, name, part, count):
    return sorted((speakers / name / part).iterdir())[:count]


def test_dense_solver_is_the_pruned_one_with_nothing_pruned():
    random = np.random.default_rng(0)
    dictionary = build_dictionary(random.gamma(1, size=(50, 9)).astype("f4"), np.arange(50) > 0, length=2)
    x = random.gamma(1, size=(1, 18)).astype("f4")
    dense = DenseSolver(dictionary, SolverSettings("dense", iterations=200)).solve(x)
    np.testing.assert_allclose(
        dense.reconstructions,
        PrunedSolver(dictionary, SolverSettings(candidates=49, iterations=200)).solve(x).reconstructions,
        rtol=1e-3,
    )


@pytest.mark.parametrize("shared", [True, False])
def test_deconvolution_is_equation_8_on_the_unrolled_convolution(shared):
    random, count, length, width, atoms = np.random.default_rng(0), 7, 3, 4, 5
    a, x = (
        random.gamma(1, size=(1 if shared else count, atoms, length, width)),
        random.gamma(1, size=(count + length - 1, width)),
    )
    unrolled = np.zeros((count, atoms, *x.shape))
    for t in range(count):
        unrolled[t, :, t : t + length] = a[t % len(a)]
    unrolled = (unrolled / np.convolve(np.ones(count), np.ones(length))[:, None]).reshape(count * atoms, -1)
    expected = np.ones(count * atoms)
    for _ in range(20):
        expected *= unrolled @ (x.ravel() / (expected @ unrolled)) / (unrolled.sum(axis=1) + 0.3 / length)
    windows = np.array([x[t : t + length].ravel() for t in range(count)], "f4")
    h = np.ones((1, count, atoms) if shared else (count, 1, atoms), "f4")
    settings = SolverSettings(iterations=20, sparsity=0.3)
    actual = deconvolve(h, a.reshape(len(a), atoms, -1).astype("f4"), windows, length=length, settings=settings)
    np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-3)


def test_partial_least_squares_is_scikit_learns():
    random = np.random.default_rng(0)
    x = random.standard_normal((300, 12)) @ random.standard_normal((12, 12))
    y = x @ random.standard_normal((12, 5)) + random.standard_normal((300, 5))
    rotations, loadings = fit_partial_least_squares(x, y, factors=4)
    expected = PLSRegression(4, scale=False, tol=1e-14, max_iter=5000).fit(x, y).coef_.T
    np.testing.assert_allclose(rotations.T @ loadings, expected, atol=1e-3)


@pytest.mark.parametrize(
    "options", [*({"method": m} for m in PAPER_METHODS), {"dense": True, "context": 1, "random_subset": True}], ids=str
)
def test_every_method_trains_saves_and_converts(speakers, options):
    count = 2 if "dense" in options else 3
    budget = None if options.get("method") == "nmd-stream" else 500
    rtvc.train_voice(
        list_first_recordings(speakers, "slt", "train", count),
        list_first_recordings(speakers, "bdl", "train", count),
        max_exemplars=budget,
        iterations=None if budget is None else 20,
        **options,
    ).save("v.rtvc")
    source, target = (read_audio(list_first_recordings(speakers, name, "more", 1)[0])[0] for name in ("bdl", "slt"))
    converted = rtvc.convert(rtvc.load_voice("v.rtvc"), source, RATE)
    assert len(converted) == len(source)
    assert measure_mcd(converted, target) < measure_mcd(source, target) - 0.7


def test_streaming_deconvolution_does_not_depend_on_block_division(speakers, sample):
    voice = rtvc.train_voice(
        list_first_recordings(speakers, "slt", "train", 3),
        list_first_recordings(speakers, "bdl", "train", 3),
        method="nmd-stream",
        context=5,
    )
    converter = rtvc.Converter(voice, RATE)
    blocks = [converter.process(block) for block in np.array_split(sample[:RATE], 371)]
    np.testing.assert_allclose(np.concatenate(blocks), rtvc.Converter(voice, RATE).process(sample[:RATE]), atol=1e-4)


def test_seed_sparsity_and_iterations_reach_the_voice(speakers):
    target, source = (list_first_recordings(speakers, name, "train", 2) for name in ("slt", "bdl"))
    options = {"method": "nmf-mel23", "max_exemplars": 500, "sparsity": 0.3, "iterations": 7}
    first, again, other = (rtvc.train_voice(target, source, seed=seed, **options) for seed in (1, 1, 2))
    assert (first.solver.sparsity, first.solver.iterations) == (0.3, 7)
    assert np.array_equal(first.exemplars.usable, again.exemplars.usable)
    assert not np.array_equal(first.exemplars.usable, other.exemplars.usable)
