"""Allocation-free float32 vector operations for use inside kernels."""

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel


def zeros(*shape: int) -> Floats:
    return np.zeros(shape, np.float32)


@kernel
def dot(a: Floats, b: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def sum_vector(a: Floats) -> np.float32:
    result = np.float32(0)
    for i in range(len(a)):
        result += a[i]
    return result


@kernel
def add_scaled(out: Floats, scale: np.float32, a: Floats) -> None:
    for i in range(len(out)):
        out[i] += scale * a[i]


@kernel
def copy(out: Floats, a: Floats) -> None:
    """out[:] = a, front to back, without the temporary that numba makes for slices that may overlap."""
    for i in range(len(out)):
        out[i] = a[i]


@kernel
def project(out: Floats, matrix: Floats, a: Floats) -> None:
    """out = matrix @ a"""
    for row in range(len(out)):
        out[row] = dot(matrix[row], a)


@kernel
def accumulate(out: Floats, a: Floats, matrix: Floats) -> None:
    """out += a @ matrix"""
    for row in range(len(a)):
        add_scaled(out, a[row], matrix[row])
