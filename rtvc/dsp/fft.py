"""Fourier transforms inside kernels."""

import importlib

import numpy as np

from rtvc.core.array_types import Complexes, Floats
from rtvc.dsp.jit import Intrinsic, kernel

_FIRST_AXIS = np.zeros(1, np.int64)
_r2c = Intrinsic(lambda: importlib.import_module("rocket_fft").r2c)
_c2r = Intrinsic(lambda: importlib.import_module("rocket_fft").c2r)


@kernel
def rfft(out: Complexes, samples: Floats) -> None:
    _r2c(samples, out, _FIRST_AXIS, True, 1.0, 1)


@kernel
def irfft(out: Floats, spectrum: Complexes, scale: float) -> None:
    """The inverse transform times `scale`; 1 / len(out) undoes `rfft`."""
    _c2r(spectrum, out, _FIRST_AXIS, False, scale, 1)


@kernel
def compute_power_spectrum(out: Floats, spectrum: Complexes, samples: Floats) -> None:
    rfft(spectrum, samples)
    for k in range(len(out)):
        out[k] = spectrum[k].real ** 2 + spectrum[k].imag ** 2
