"""A causal pitch tracker: peaks of the normalised cross-correlation, joined by the forward half of Viterbi."""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Doubles, Floats
from rtvc.dsp.framing import ANALYSIS_RATE, get_frame_end, get_window_start
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import copy, dot, zeros

MIN_F0_HZ, MAX_F0_HZ = 40.0, 1700.0
MIN_MODAL_F0_HZ = 55.0  # below it is vocal fry. CheapTrick's buffers and the framer's history are sized for this
_MIN_LAG = int(ANALYSIS_RATE / MAX_F0_HZ) - 1
_MAX_LAG = int(ANALYSIS_RATE / MIN_F0_HZ) + 8
_TYPICAL_LAG = 100
_CANDIDATE_COUNT = 24
_SETTLING_SAMPLES = 128  # for the band-pass filter's transient
_SILENT_POWER = 1e-11
_WINDOW_LENGTH = 320
_LOWPASS, _HIGHPASS = 0.1, 0.03  # one-pole coefficients: the band emphasises the fundamental
# A note above about 800 Hz leaves little of its power in that band, and is sought in a higher one.
_NOTE_LOWPASS, _NOTE_HIGHPASS, _MAX_NOTE_BAND_FRACTION = 0.45, 0.2, 0.01
_MAX_NOTE_LAG, _NOTE_LAG_COUNT, _MIN_NOTE_CORRELATION = 20, 80, 0.85

# Costs, for each 10 ms, in units of correlation.
_VOICING_THRESHOLD = 0.57  # the correlation at which voiced and unvoiced cost the same
_LOW_OCTAVE_COST = 0.1  # every multiple of the period correlates, so the shortest must be cheapest
_OCTAVE_JUMP_COST = 0.28
_OUT_OF_RANGE_COST = 0.25
_VOICING_TRANSITION_COST = 0.15  # between voiced and unvoiced
_LOW_POWER_COST = 0.35  # of voicing in a frame 30 dB below the recent peak
_HIGH_F0_COST = 2.5  # a whispered formant correlates too, so a high F0 needs a higher correlation
_HIGH_F0_OCTAVE, _MAX_HIGH_F0_OCTAVES = 7.8, 1.5  # that cost rises over this range, and is constant above it
_MAX_FORMANT_LAG, _CONFIRMATION_LAG = 28, 64  # a shorter period must also correlate at a multiple near the second lag


class PitchTrackerState(NamedTuple):
    hop_length: int
    lookahead: int
    band: Floats
    correlation: Floats
    note_correlation: Floats
    octaves: Floats  # (2, candidates): log2 of the frequency, in the last frame and in this one
    costs: Floats  # (2, candidates): the cheapest path to each; infinite where there is no candidate
    unvoiced_cost: Doubles
    mean_octave: Doubles
    confidence: Doubles  # in mean_octave, from 0 to 1
    peak_power: Doubles


def create_pitch_tracker_state(*, hop_length: int, lookahead: int) -> PitchTrackerState:
    band, costs = zeros(_SETTLING_SAMPLES + _MAX_LAG + _WINDOW_LENGTH), zeros(2, _CANDIDATE_COUNT) + np.inf
    correlations, scalars = (zeros(_MAX_LAG + 1), zeros(_NOTE_LAG_COUNT)), np.zeros((4, 1))
    return PitchTrackerState(hop_length, lookahead, band, *correlations, zeros(2, _CANDIDATE_COUNT), costs, *scalars)


@kernel
def _apply_bandpass(band: Floats, samples: Floats, lowpass: float, highpass: float) -> None:
    first = second = baseline = samples[0]
    low, high = np.float32(lowpass), np.float32(highpass)
    for i in range(len(band)):
        first += low * (samples[i] - first)
        second += low * (first - second)
        baseline += high * (second - baseline)
        band[i] = second - baseline + np.float32(1e-12)


@kernel
def _correlate(correlation: Floats, band: Floats, window: int) -> float:
    """Correlate the newest `window` samples with those each lag earlier. Returns their power."""
    start = len(band) - window
    newest = band[start:]
    energy = lagged_energy = np.float64(dot(newest, newest))
    for lag in range(1, len(correlation)):
        lagged_energy += band[start - lag] ** 2 - band[len(band) - lag] ** 2
        # The second term stops an onset or a decay from correlating with faint noise.
        scale = math.sqrt(max(energy * lagged_energy, 0)) * 0.9 + (energy + lagged_energy) * 0.05
        correlation[lag] = dot(newest, band[start - lag :]) / (scale + window * _SILENT_POWER)
    return float(energy) / window


@kernel
def _interpolate_peak(r: Floats, lag: int) -> tuple[float, float]:
    """Return the period and the height of the peak at `lag`. The height is 0 if there is no peak."""
    if r[lag] < 0.2 or r[lag] <= r[lag - 1] or r[lag] < r[lag + 1]:
        return 0.0, 0.0
    shift = 0.5 * (r[lag - 1] - r[lag + 1]) / (r[lag - 1] - 2 * r[lag] + r[lag + 1] - 1e-9)
    height = r[lag] - 0.25 * (r[lag - 1] - r[lag + 1]) * shift
    if lag <= _MAX_FORMANT_LAG:  # a formant's correlation decays with the lag, and a note's does not
        multiple = round((lag + shift) * round(_CONFIRMATION_LAG / lag))
        height = min(height, max(r[multiple - 1], r[multiple], r[multiple + 1]) + 0.05)
    return lag + shift, height


@kernel
def _correlate_high_note(state: PitchTrackerState, samples: Floats) -> None:
    """Replace the correlation by that of the higher band, if that holds a clear note."""
    band = state.band[: _WINDOW_LENGTH + _NOTE_LAG_COUNT + 16]
    _apply_bandpass(band, samples[-len(band) :], _NOTE_LOWPASS, _NOTE_HIGHPASS)
    _correlate(state.note_correlation, band, _WINDOW_LENGTH)
    for lag in range(_MIN_LAG, _MAX_NOTE_LAG):
        if _interpolate_peak(state.note_correlation, lag)[1] > _MIN_NOTE_CORRELATION:
            state.correlation[:] = 0
            copy(state.correlation[:_NOTE_LAG_COUNT], state.note_correlation)
            return


@kernel
def _extend_paths(state: PitchTrackerState, voicing_cost: float) -> None:
    """Make each peak a candidate, reached by the cheapest path from the last frame."""
    r, weight = state.correlation, state.hop_length / 160
    octaves, costs = state.octaves[1], state.costs[1]
    costs[:] = np.inf
    for lag in range(_MIN_LAG, _MAX_LAG):
        period, height = _interpolate_peak(r, lag)
        if height <= 0:
            continue
        octave = math.log2(ANALYSIS_RATE / period)
        cost = voicing_cost + _VOICING_THRESHOLD - height + _LOW_OCTAVE_COST * (7.5 - octave)
        cost += _HIGH_F0_COST * min(max(octave - _HIGH_F0_OCTAVE, 0), _MAX_HIGH_F0_OCTAVES) * (1 - height)
        off_range = min(max(abs(octave - state.mean_octave[0]) - 0.5, 0), 1)
        cost += _OUT_OF_RANGE_COST * state.confidence[0] * off_range * min((1 - height) * 10, 1)
        path = state.unvoiced_cost[0] + _VOICING_TRANSITION_COST
        for last in range(_CANDIDATE_COUNT):
            path = min(path, state.costs[0, last] + _OCTAVE_JUMP_COST * abs(octave - state.octaves[0, last]))
        worst = costs.argmax()
        if path + weight * cost < costs[worst]:
            octaves[worst], costs[worst] = octave, path + weight * cost


@kernel
def _select_candidate(state: PitchTrackerState) -> tuple[float, float]:
    unvoiced = min(state.unvoiced_cost[0], state.costs[0].min() + _VOICING_TRANSITION_COST)
    best = state.costs[1].argmin()
    lowest, octave = min(unvoiced, state.costs[1, best]), state.octaves[1, best]
    margin = max(unvoiced - state.costs[1, best], -1.0)
    state.unvoiced_cost[0] = unvoiced - lowest
    copy(state.octaves[0], state.octaves[1])
    for candidate in range(_CANDIDATE_COUNT):
        state.costs[0, candidate] = state.costs[1, candidate] - lowest
    if margin > 0:
        rate = state.hop_length / ANALYSIS_RATE / 0.5
        state.confidence[0] += rate * (1 - state.confidence[0])
        state.mean_octave[0] += rate / state.confidence[0] * (octave - state.mean_octave[0])
    return 2.0**octave, margin


@kernel
def track_pitch(
    state: PitchTrackerState, signal: Floats, f0: Floats, f0_candidates_hz: Floats, voicing_margins: Floats
) -> None:
    """Fill three (frames,) arrays for the newest frames of a `Framer`'s signal.

    `f0_candidates_hz` is the lowest-cost F0, and `voicing_margins` is the unvoiced cost less its cost, at least -1.
    `f0` is the candidate where its margin is positive, and otherwise 0. It sizes analysis windows, so it is at least
    MIN_MODAL_F0_HZ.
    """
    span = _WINDOW_LENGTH + _TYPICAL_LAG
    for frame in range(len(f0)):
        end = get_window_start(get_frame_end(signal, state.hop_length, frame, len(f0)), state.lookahead, span) + span
        samples, newest = signal[end - len(state.band) : end], signal[end - _WINDOW_LENGTH : end]
        _apply_bandpass(state.band, samples, _LOWPASS, _HIGHPASS)
        power = _correlate(state.correlation, state.band, _WINDOW_LENGTH) + _SILENT_POWER
        if power < _MAX_NOTE_BAND_FRACTION * dot(newest, newest) / _WINDOW_LENGTH:
            _correlate_high_note(state, samples)
        state.peak_power[0] = max(power, state.peak_power[0] * (1 - state.hop_length / ANALYSIS_RATE / 0.5))
        attenuation = math.log10(state.peak_power[0] / power) / 3
        _extend_paths(state, _LOW_POWER_COST * attenuation**2)
        f0_candidates_hz[frame], voicing_margins[frame] = _select_candidate(state)
        f0[frame] = max(f0_candidates_hz[frame], MIN_MODAL_F0_HZ) if voicing_margins[frame] > 0 else 0
