"""A peak limiter with instant attack. It also zeroes non-finite samples."""

import math

import numpy as np

from rtvc.core.array_types import Doubles, Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.stage import Stage

CEILING = 0.95
_RELEASE_SECONDS = 0.1


@kernel
def _limit_peaks(samples: Floats, peak: Doubles, decay: float) -> None:
    level = peak[0]
    for i in range(len(samples)):
        x = samples[i] if math.isfinite(samples[i]) else 0.0
        level = max(abs(x), level * decay, CEILING)
        samples[i] = x * (CEILING / level)
    peak[0] = level


class Limiter(Stage[Floats, Floats]):
    def __init__(self, sample_rate: int) -> None:
        self._peak, self._decay = np.zeros(1), math.exp(-1 / (_RELEASE_SECONDS * sample_rate))

    def reset(self) -> None:
        self._peak[0] = 0

    def process(self, samples: Floats) -> Floats:
        """Limit `samples` in place."""
        _limit_peaks(samples, self._peak, self._decay)
        return samples
