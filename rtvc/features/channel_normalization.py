"""Online estimation and removal of the microphone's gain and frequency response."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Doubles, Floats
from rtvc.core.invariants import require
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import dot

_TIME_CONSTANT_SECONDS = 10.0


@dataclass(frozen=True)
class ChannelModel:
    """A channel is a linear combination of basis functions, added to the log mel bands."""

    mean_log_bands: Floats  # (bands,): over the voiced frames of the training recordings
    basis: Floats  # (components, bands)
    estimator: Floats  # (components, bands): maps a frame's offset from the mean to the components' coefficients
    prior_seconds: Floats  # (components,): the weight of the prior that a coefficient is zero

    def __post_init__(self) -> None:
        shape = (*self.prior_seconds.shape, *self.mean_log_bands.shape)
        require(self.prior_seconds.ndim == self.mean_log_bands.ndim == 1, "channel means and priors as vectors")
        require(self.basis.shape == self.estimator.shape == shape, f"a channel basis and estimator of shape {shape}")
        require((self.prior_seconds >= 0).all(), "non-negative channel priors")


class ChannelState(NamedTuple):
    mean_log_bands: Floats
    basis: Floats
    estimator: Floats
    prior_seconds: Floats
    hop_seconds: float
    coefficients: Floats
    voiced_seconds: Doubles
    offsets: Floats


def create_channel_state(model: ChannelModel, *, hop_ms: int) -> ChannelState:
    constants = model.mean_log_bands, model.basis, model.estimator, model.prior_seconds, hop_ms / 1000
    variables = np.zeros_like(model.prior_seconds), np.zeros(1), np.zeros_like(model.mean_log_bands)
    return ChannelState(*constants, *variables)


@kernel
def remove_channel(state: ChannelState, f0: Floats, features: Floats) -> None:
    """Update the channel estimate on voiced frames, and divide `features`, (frames, bands), by it and by the mean."""
    coefficients = state.coefficients
    for frame in range(len(f0)):
        bands = features[frame]
        if f0[frame] > 0:
            state.voiced_seconds[0] = min(state.voiced_seconds[0] + state.hop_seconds, _TIME_CONSTANT_SECONDS)
            for band in range(len(bands)):
                state.offsets[band] = math.log(bands[band] + np.float32(1e-20)) - state.mean_log_bands[band]
            for k in range(len(coefficients)):
                rate = state.hop_seconds / (state.voiced_seconds[0] + state.prior_seconds[k])
                coefficients[k] += rate * (dot(state.estimator[k], state.offsets) - coefficients[k])
        for band in range(len(bands)):
            log_frequency_response = state.mean_log_bands[band]
            for k in range(len(coefficients)):
                log_frequency_response += coefficients[k] * state.basis[k, band]
            bands[band] *= math.exp(-min(max(log_frequency_response, -20), 20))
