"""Runs the prosody network: its inputs from the signal, and F0 from its outputs."""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Doubles, Floats
from rtvc.dsp import fast_math
from rtvc.dsp.framing import get_frame_end
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import dot, zeros
from rtvc.nn.inference import NetworkState, create_network_state, step_network
from rtvc.nn.layers import Layer
from rtvc.nn.log_mel import LogMelState, compute_log_mel, create_log_mel_state
from rtvc.nn.prosody_layout import (
    CORRELATION_GAIN,
    CORRELATION_LAG_COUNT,
    CORRELATION_OFFSET,
    CORRELATION_WINDOW,
    DECIMATION_FILTER,
    F0_BIN_LAGS,
    F0_BINS_PER_OCTAVE,
    F0_OFFSET,
    FRONT_ENDS,
    INPUT_SIZE,
    MIN_OCTAVE,
    POWER_CENTRE,
    POWER_FLOOR,
    POWER_SCALE,
    POWER_WINDOW_LENGTH,
    VOICING_OFFSET,
)

# The estimates' columns are the layout's, with probabilities for its logits, and then log2(F0).
OCTAVE_COLUMN, ESTIMATE_SIZE = F0_OFFSET, F0_OFFSET + 1
_LONG_BAND_COUNT, _CORRELATION_RATE = FRONT_ENDS[0].bands, 8000
_INITIAL_F0_BIN = 60.0  # about 150 Hz
_JUMP_PENALTY, _MAX_JUMP_PENALTY = 0.2, 3.0  # in logits: for each bin away from a voiced last frame, and in all
_AVERAGED_BINS = 3  # on each side of the most probable one
_FULL_UPDATE_VOICING = 0.3  # below this voicing, the contour moves only part of the way to the estimate
_MIN_REFINEMENT_LAG, _MIN_REFINEMENT_CORRELATION = 24, 0.85


class ProsodyState(NamedTuple):
    long_mel: LogMelState
    short_mel: LogMelState
    power_window: Floats
    decimation_filter: Floats
    bin_lags: Floats
    network: NetworkState
    f0_bin: Doubles  # of the last frame, fractional
    voicing: Doubles  # of the last frame
    decimated: Floats
    inputs: Floats


def create_prosody_state(layers: list[Layer]) -> ProsodyState:
    window, (long_mel, short_mel) = np.hanning(POWER_WINDOW_LENGTH + 2)[1:-1], map(create_log_mel_state, FRONT_ENDS)
    tables = (window / window.sum()).astype(np.float32), DECIMATION_FILTER, F0_BIN_LAGS
    history, decimated = (np.full(1, _INITIAL_F0_BIN), np.zeros(1)), zeros(CORRELATION_WINDOW + CORRELATION_LAG_COUNT)
    return ProsodyState(
        long_mel, short_mel, *tables, create_network_state(layers), *history, decimated, zeros(INPUT_SIZE)
    )


@kernel
def _correlate(decimated: Floats, taps: Floats, signal: Floats, correlations: Floats) -> None:
    """Fill `correlations` with the normalised cross-correlation of the newest window at 8 kHz, from lag 1 up."""
    source = signal[len(signal) - 2 * len(decimated) - len(taps) + 2 :]
    for i in range(len(decimated)):
        decimated[i] = dot(taps, source[2 * i :])
    newest = decimated[len(correlations) :]
    energy = earlier_energy = np.float64(dot(newest, newest))
    for lag in range(1, len(correlations) + 1):
        earlier = decimated[len(correlations) - lag :]
        earlier_energy += earlier[0] ** 2 - earlier[CORRELATION_WINDOW] ** 2
        # The arithmetic mean keeps an onset or a decay from correlating with faint noise.
        scale = 0.9 * math.sqrt(max(energy * earlier_energy, 0)) + 0.05 * abs(energy + earlier_energy) + 1e-9
        correlations[lag - 1] = dot(newest, earlier) / scale


@kernel
def _compute_inputs(state: ProsodyState, signal: Floats) -> None:
    """Fill `state.inputs` for the frame that ends with `signal`."""
    inputs, newest, power = state.inputs, signal[len(signal) - POWER_WINDOW_LENGTH :], np.float32(0)
    for i in range(POWER_WINDOW_LENGTH):
        power += state.power_window[i] * newest[i] ** 2
    inputs[-1] = level = POWER_SCALE * (math.log(power + POWER_FLOOR) - POWER_CENTRE)
    compute_log_mel(state.long_mel, signal, inputs[:_LONG_BAND_COUNT])
    compute_log_mel(state.short_mel, signal, inputs[_LONG_BAND_COUNT:CORRELATION_OFFSET])
    for band in range(CORRELATION_OFFSET):
        inputs[band] -= level
    _correlate(state.decimated, state.decimation_filter, signal, inputs[CORRELATION_OFFSET:-1])


@kernel
def _select_f0_bin(state: ProsodyState, logits: Floats, correlations: Floats) -> float:
    """Return the posterior mean around the most probable bin, with a prior against jumps."""
    best, best_score = 0, -np.inf
    for index in range(len(logits)):
        lag = int(state.bin_lags[index])
        before, after = correlations[lag - 1], correlations[lag]
        logits[index] += CORRELATION_GAIN * (before + (state.bin_lags[index] - lag) * (after - before))
        score = logits[index] - state.voicing[0] * min(_JUMP_PENALTY * abs(index - state.f0_bin[0]), _MAX_JUMP_PENALTY)
        if score > best_score:
            best, best_score = index, score
    weighted_sum = weight_sum = 0.0
    for index in range(max(best - _AVERAGED_BINS, 0), min(best + _AVERAGED_BINS + 1, len(logits))):
        weight = float(fast_math.exp(logits[index] - logits[best]))
        weighted_sum, weight_sum = weighted_sum + weight * index, weight_sum + weight
    return weighted_sum / weight_sum


@kernel
def _refine_octave(octave: float, correlations: Floats) -> float:
    """Move log2(F0) to a clear peak of the correlation within a sample of a multiple of its period."""
    period = _CORRELATION_RATE / 2**octave
    multiple = math.ceil(_MIN_REFINEMENT_LAG / period)
    centre = min(round(multiple * period), len(correlations) - 2)
    for lag in range(centre - 1, centre + 2):
        before, peak, after = correlations[lag - 2], correlations[lag - 1], correlations[lag]
        if peak > max(before, after, _MIN_REFINEMENT_CORRELATION):
            peak_lag = lag + 0.5 * (before - after) / (before - 2 * peak + after)
            weight = min(12 * (peak - _MIN_REFINEMENT_CORRELATION), 1)
            return octave + weight * math.log2(multiple * period / peak_lag)
    return octave


@kernel
def estimate_prosody(state: ProsodyState, signal: Floats, hop_length: int, estimates: Floats) -> None:
    """Fill `estimates`, (frames, ESTIMATE_SIZE), for frames one hop apart. The last frame ends with `signal`."""
    correlations = state.inputs[CORRELATION_OFFSET:-1]
    for frame in range(len(estimates)):
        _compute_inputs(state, signal[: get_frame_end(signal, hop_length, frame, len(estimates))])
        row, outputs = estimates[frame], step_network(state.network, state.inputs)
        for column in range(F0_OFFSET):
            row[column] = outputs[column] if column < VOICING_OFFSET else fast_math.sigmoid(outputs[column])
        f0_bin, state.voicing[0] = _select_f0_bin(state, outputs[F0_OFFSET:], correlations), row[VOICING_OFFSET + 1]
        state.f0_bin[0] += min(state.voicing[0] / _FULL_UPDATE_VOICING, 1) * (f0_bin - state.f0_bin[0])
        row[OCTAVE_COLUMN] = _refine_octave(MIN_OCTAVE + state.f0_bin[0] / F0_BINS_PER_OCTAVE, correlations)
