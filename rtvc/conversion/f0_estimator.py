"""An online estimate of the user's log-F0 statistics, which ignores songs and follows a change of speaker.

An `octave` is log2(F0 / Hz). Every duration is of voiced speech.
"""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Doubles
from rtvc.dsp.jit import kernel
from rtvc.vocoder.f0_statistics import LogF0Statistics

CONVERGENCE_SECONDS = 30.0  # after which the estimate is frozen until the speaker changes
_PRIOR_DEVIATION, _DEVIATION_PRIOR_SECONDS = 0.24, 16.0  # the estimate replaces the prior over this duration
OUTLIER_OCTAVES = 0.6  # deviations from the mean, as in a laugh or a shout, are clipped to this
# The prior on a speaker's mean, as (mean, deviation, weight): low voices, high voices and outliers. This and the
# utterance-onset constants were measured on about 200 LibriSpeech readers.
_POPULATION_MIXTURE = ((6.85, 0.2, 1.0), (7.6, 0.18, 1.0), (7.5, 0.8, 0.1))
_ONSET_BIAS, _ONSET_DEVIATION, _ONSET_SECONDS = 0.15, 0.25, 0.55
_TOLERANCE_OCTAVES, _SLOW_TIME_CONSTANT, _FAST_TIME_CONSTANT = 0.08, 3.0, 0.1
# A recent mean this far from the centre starts a candidate estimate, which lasts while it stays half as far.
_CHANGE_OCTAVES, _RECENT_SECONDS = 0.6, 0.4
# A user can act a much higher voice for several sentences, but not a much lower one.
_LOWER_CHANGE_SECONDS, _HIGHER_CHANGE_SECONDS = 2.0, 10.0
# An F0 that stays this close to its mean for this long is a sung note. A song ends _SONG_SECONDS after its last note.
NOTE_OCTAVES, NOTE_SECONDS, _SONG_SECONDS = 0.06, 0.45, 1.2
_FALSE_START_SECONDS = 0.1  # a shorter estimate that the next frame contradicts was the end of another sound
_MAX_PROVISIONAL_SECONDS = 1.5  # a shorter estimate, when a note is found, comes from the song itself


class F0EstimatorState(NamedTuple):
    prior: Doubles  # (3,): the initial seconds, mean and variance
    seconds: Doubles
    mean: Doubles
    variance: Doubles
    centre: Doubles  # the smoothed posterior mean, which maps to the target's mean
    is_provisional: Doubles  # 1 while the statistics come from a song
    recent_offset: Doubles  # from the centre
    candidate_seconds: Doubles
    candidate_mean: Doubles
    note_seconds: Doubles
    note_mean: Doubles
    song_seconds: Doubles  # remaining


def create_f0_estimator_state(statistics: LogF0Statistics | None, seconds: float) -> F0EstimatorState:
    """Start from `statistics`, if any, with the weight of `seconds` of speech."""
    state = F0EstimatorState(np.zeros(3), *np.zeros((len(F0EstimatorState._fields) - 1, 1)))
    if statistics:
        state.prior[:] = seconds, statistics.mean, statistics.standard_deviation**2
        state.seconds[0], state.mean[0], state.variance[0] = state.prior
        state.centre[0] = statistics.mean
    return state


@kernel
def compute_posterior_mean(observed_mean: float, seconds: float) -> float:
    """Return the posterior of the speaker's mean. An utterance's onset is biased high, so the prior dominates it."""
    onset_weight = math.exp(-seconds / _ONSET_SECONDS)
    observed_mean, observation_variance = observed_mean - _ONSET_BIAS * onset_weight, _ONSET_DEVIATION**2 * onset_weight
    weighted = weights = 0.0
    for mean, deviation, weight in _POPULATION_MIXTURE:
        variance = observation_variance + deviation**2
        likelihood = weight * math.exp(-0.5 * (observed_mean - mean) ** 2 / variance) / math.sqrt(variance)
        weighted += likelihood * (observed_mean + (mean - observed_mean) * observation_variance / variance)
        weights += likelihood
    return weighted / weights


@kernel
def blend_deviation_with_prior(variance: float, seconds: float) -> float:
    """Return the standard deviation for a `variance` measured over `seconds`. Little speech understates the range."""
    estimate_weight = min(seconds / _DEVIATION_PRIOR_SECONDS, 1)
    return math.sqrt(estimate_weight * variance + (1 - estimate_weight) * _PRIOR_DEVIATION**2)


@kernel
def get_source_deviation(state: F0EstimatorState) -> float:
    return blend_deviation_with_prior(state.variance[0], state.seconds[0]) + 1e-9


@kernel
def _restart_estimate(state: F0EstimatorState, mean: float, seconds: float) -> None:
    state.seconds[0], state.mean[0], state.variance[0] = seconds, mean, _PRIOR_DEVIATION**2
    state.centre[0] = mean
    state.is_provisional[0] = state.recent_offset[0] = 0
    state.candidate_seconds[0] = state.song_seconds[0] = 0


@kernel
def restore_prior(state: F0EstimatorState) -> None:
    """Discard what has been estimated, since it came from a bystander."""
    _restart_estimate(state, state.prior[1], state.prior[0])
    state.variance[0] = state.prior[2]


@kernel
def _update_statistics(state: F0EstimatorState, octave: float, seconds: float) -> None:
    """Moving the centre distorts the contour, so small errors are corrected slowly."""
    offset = octave - state.mean[0]
    if state.seconds[0] > 0.5:
        offset = min(max(offset, -OUTLIER_OCTAVES), OUTLIER_OCTAVES)
    state.seconds[0] += seconds
    rate = seconds / state.seconds[0]
    state.mean[0] += rate * offset
    state.variance[0] = (1 - rate) * (state.variance[0] + rate * offset**2)
    error = compute_posterior_mean(state.mean[0], state.seconds[0]) - state.centre[0]
    excess = error - min(max(error, -_TOLERANCE_OCTAVES), _TOLERANCE_OCTAVES)
    state.centre[0] += (
        error if state.seconds[0] < 0.03 else seconds * (excess / _FAST_TIME_CONSTANT + error / _SLOW_TIME_CONSTANT)
    )


@kernel
def _update_song(state: F0EstimatorState, octave: float, hop_seconds: float) -> None:
    if abs(octave - state.note_mean[0]) > NOTE_OCTAVES:
        state.note_seconds[0] = 0
    state.note_seconds[0] += hop_seconds
    state.note_mean[0] += hop_seconds / state.note_seconds[0] * (octave - state.note_mean[0])
    state.song_seconds[0] = max(state.song_seconds[0] - hop_seconds, 0)
    if state.note_seconds[0] > NOTE_SECONDS:
        state.song_seconds[0] = _SONG_SECONDS
        if state.seconds[0] < _MAX_PROVISIONAL_SECONDS:
            state.is_provisional[0] = 1
    if state.song_seconds[0] > _SONG_SECONDS - NOTE_SECONDS:  # these frames may be a last, shorter note
        state.candidate_seconds[0] = 0


@kernel
def _update_candidate(state: F0EstimatorState, octave: float, seconds: float) -> None:
    """Replace the estimate once speech follows a song's estimate, or stays far from the centre."""
    state.recent_offset[0] += seconds / _RECENT_SECONDS * (octave - state.centre[0] - state.recent_offset[0])
    min_offset = _CHANGE_OCTAVES / 2 if state.candidate_seconds[0] > 0 else _CHANGE_OCTAVES
    if not state.is_provisional[0] and abs(state.recent_offset[0]) < min_offset:
        state.candidate_seconds[0] = 0
        return
    state.candidate_seconds[0] += seconds
    rate = seconds / state.candidate_seconds[0]
    state.candidate_mean[0] += rate * (octave - state.candidate_mean[0])
    offset = state.candidate_mean[0] - state.centre[0]
    if state.song_seconds[0] > 0:
        return
    min_seconds = _HIGHER_CHANGE_SECONDS if offset > 0 else _LOWER_CHANGE_SECONDS
    if state.is_provisional[0]:
        _restart_estimate(state, state.candidate_mean[0], state.candidate_seconds[0])
    elif state.candidate_seconds[0] > min_seconds and abs(offset) > _CHANGE_OCTAVES:
        _restart_estimate(state, state.candidate_mean[0], _LOWER_CHANGE_SECONDS)


@kernel
def update_estimate(state: F0EstimatorState, octave: float, hop_seconds: float, weight: float) -> None:
    """Add a voiced frame of the user's. `weight`, at most about 1, is the confidence that it is speech."""
    if state.seconds[0] < _FALSE_START_SECONDS and abs(octave - state.mean[0]) > OUTLIER_OCTAVES:
        state.seconds[0] = 0
    _update_song(state, octave, hop_seconds)
    if state.seconds[0] > 0:
        _update_candidate(state, octave, hop_seconds * weight)
    is_atypical = state.song_seconds[0] > 0 or (state.candidate_seconds[0] > 0 and state.seconds[0] > 3)
    if state.seconds[0] < CONVERGENCE_SECONDS and (state.is_provisional[0] or not is_atypical):
        _update_statistics(state, octave, hop_seconds * weight)
