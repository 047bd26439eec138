import numpy as np

from rtvc.dsp import fast_math


def test_exp_matches_float64():
    x = np.linspace(-59, 59, 2001, dtype=np.float32)
    np.testing.assert_allclose([fast_math.exp(value) for value in x], np.exp(x.astype(float)), rtol=2e-5)


def test_exp_saturates_instead_of_overflowing():
    assert fast_math.exp(np.float32(1e30)) == fast_math.exp(np.float32(60))
    assert fast_math.exp(np.float32(-np.inf)) == fast_math.exp(np.float32(-60))


def test_cosine_matches_float64():
    turns = np.linspace(-20, 20, 2003, dtype=np.float32)
    expected = np.cos(2 * np.pi * turns.astype(float))
    np.testing.assert_allclose([fast_math.cos_turns(value) for value in turns], expected, atol=2e-5)
