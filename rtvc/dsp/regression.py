"""Linear regression."""

import numpy as np

from rtvc.core.array_types import Floats


def fit_ridge(inputs: Floats, outputs: Floats, *, penalty: float) -> tuple[Floats, Floats]:
    """Return (matrix, bias) with outputs ≈ inputs @ matrix + bias. `penalty` is relative to the mean input variance."""
    mean = inputs.mean(axis=0)
    centred = inputs - mean
    scatter = (centred.T @ centred).astype(np.float64)
    scatter += np.eye(len(scatter)) * (penalty * scatter.trace() / len(scatter) + 1e-9)
    matrix = np.linalg.solve(scatter, centred.T @ outputs).astype(np.float32)
    return matrix, outputs.mean(axis=0) - mean @ matrix


def fit_partial_least_squares(inputs: Floats, outputs: Floats, *, factors: int) -> tuple[Floats, Floats]:
    """Return (rotations, output_loadings) with centred outputs ≈ centred inputs @ rotations.T @ output_loadings.

    Each factor is the direction of greatest remaining covariance, made uncorrelated with those before it.
    """
    centred = (inputs - inputs.mean(axis=0)).astype(np.float64)
    scatter, covariance = centred.T @ centred, centred.T @ outputs
    rotations, loadings, output_loadings = (
        np.zeros((factors, size)) for size in (len(scatter), len(scatter), outputs.shape[1])
    )
    for factor in range(factors):
        direction = covariance @ np.linalg.eigh(covariance.T @ covariance)[1][:, -1]
        direction /= np.linalg.norm(direction) + 1e-30
        rotations[factor] = direction - (loadings @ direction) @ rotations
        variance = rotations[factor] @ scatter @ rotations[factor] + 1e-9
        loadings[factor], output_loadings[factor] = (
            scatter @ rotations[factor] / variance,
            rotations[factor] @ covariance / variance,
        )
        covariance -= variance * np.outer(loadings[factor], output_loadings[factor])
    return rotations.astype(np.float32), output_loadings.astype(np.float32)
