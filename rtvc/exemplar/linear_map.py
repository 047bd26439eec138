"""Low-rank corrections of the mixed log spectrum: residual compensation (equations 14 to 17) and sharpening."""

import math
from dataclasses import dataclass

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import accumulate, dot


@dataclass(frozen=True)
class LinearMap:
    """Adds (x @ down_projection.T + bias) @ up_projection to a log spectrum."""

    down_projection: Floats  # (rank, inputs)
    bias: Floats  # (rank,)
    up_projection: Floats  # (rank, bins)

    def __post_init__(self) -> None:
        down, bias, up = self.down_projection.shape, self.bias.shape, self.up_projection.shape
        if not (len(down) == len(up) == 2 and bias == down[:1] == up[:1]):
            raise ValueError(f"a linear map has inconsistent shapes {down}, {bias} and {up}")

    @property
    def shape(self) -> tuple[int, int]:
        """(inputs, bins)"""
        return self.down_projection.shape[1], self.up_projection.shape[1]

    def add_to(self, log_spectra: Floats, x: Floats, strength: float = 1.0) -> None:
        """Add `strength` times the map of `x`, (frames, inputs), in place. `x` may be `log_spectra` itself."""
        latent = np.empty_like(self.bias)
        _add_linear_map(log_spectra, x, self.down_projection, self.bias, self.up_projection, strength, latent)


@kernel
def _add_linear_map(
    out: Floats, x: Floats, down_projection: Floats, bias: Floats, up_projection: Floats, scale: float, latent: Floats
) -> None:
    for frame in range(len(out)):
        for row in range(len(latent)):
            latent[row] = (dot(down_projection[row], x[frame]) + bias[row]) * scale
        accumulate(out[frame], latent, up_projection)


@kernel
def compute_feature_residuals(windows: Floats, reconstructions: Floats, floors: Floats, out: Floats) -> None:
    """Equation 14 on the source features. Below its floor, a feature's error counts linearly and not as a ratio."""
    for frame in range(len(out)):
        for i in range(len(floors)):
            out[frame, i] = math.log((windows[frame, i] + floors[i]) / (reconstructions[frame, i] + floors[i]))
