"""A noise gate with a minimum-statistics noise floor in two bands.

During the hangover after speech, any step well above the floor keeps the gate open. After it, a step must also be
steady, rising or voiced, which excludes a key click: that decays from its first step.
"""

from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Bools, Doubles, Floats, Ints
from rtvc.dsp.framing import get_frame_end
from rtvc.dsp.jit import kernel

_STEP_SAMPLES = 160  # the gate updates every 10 ms
_NOISE_FLOOR_STEPS = 150
_SMOOTHING_STEPS = 5
_HOLD_STEPS = 70  # long, because at a low SNR the weak phones between words are below the threshold
_HANGOVER_STEPS = 100
_OPEN_RATIO = 10 ** (8 / 10)
_HUM_RATIO = 10 ** (6 / 10)
_STEADY_RATIO = 10 ** (5 / 10)
_MAX_NOISE_POWER, _MAX_VOICED_NOISE_POWER = 10 ** (-30 / 10), 10 ** (-42 / 10)  # louder steps are never noise
_DIGITAL_SILENCE = 1e-12
_RELEASE_FACTOR = 0.6
# A stream may start in mid-speech, when the floor is that speech's own level. Until it settles, these powers decide.
_STARTUP_STEPS, _STARTUP_POWER, _STARTUP_NOTE_POWER = 80, 10 ** (-43 / 10), 10 ** (-52 / 10)
_MIN_NOTE_STEPS, _MAX_NOTE_STEPS = 30, 2000  # a tone that outlasts a breath is a machine's
_MAX_NOTE_GAP_STEPS, _MIN_NOTE_HZ = 5, 70.0
_MAINS_HZ, _MAINS_TOLERANCE, _MAINS_SMOOTHING = (50.0, 60.0, 100.0, 120.0), 0.012, 0.04
_MIN_BASS_FRACTION = 0.15  # of the power in the low band, which a whisper does not reach
_CLICK_STEPS, _CLICK_RISE_RATIO, _CLICK_DECAY_RATIO = 8, 10 ** (10 / 10), 10 ** (-4 / 10)


class GateState(NamedTuple):
    hop_length: int
    lowpass_states: Doubles  # (2,): one-pole filters at about 1.2 kHz and 200 Hz
    recent: Doubles  # (2 bands, 4): the last steps' powers, oldest first
    smoothed: Doubles  # (2 bands,)
    noise_floor: Doubles  # (2 bands, _NOISE_FLOOR_STEPS): a ring of smoothed powers, whose minimum is the floor
    low_power: Doubles  # of the last step, below about 200 Hz
    gain: Doubles
    mains_fraction: Doubles  # of the recent voiced steps whose F0 is one of _MAINS_HZ
    click_peak: Doubles  # the highest mid-band power since the last abrupt rise
    pending_samples: Ints  # since the last step
    nonsilent_step_count: Ints
    leading_silent_step_count: Ints
    loud_step_count: Ints  # consecutive steps that cannot be noise
    voiced_step_count: Ints  # consecutive voiced steps
    note_step_count: Ints  # since a voiced sound rose above the floor
    note_gap_step_count: Ints  # consecutive unvoiced steps
    click_steps: Ints  # remaining steps in which a decay marks the last abrupt rise as a click
    speech_score: Ints  # rises with speech-like steps and falls with the others
    hangover_steps: Ints  # remaining steps in which any power above the floor opens the gate
    hold_steps: Ints  # remaining steps before it closes
    noise_only_step_count: Ints  # consecutive steps whose mid band is at the noise floor


def create_gate_state(*, hop_length: int) -> GateState:
    powers = np.zeros((2, 4)), np.zeros(2), np.full((2, _NOISE_FLOOR_STEPS), np.inf)
    return GateState(hop_length, np.zeros(2), *powers, *np.zeros((4, 1)), *np.zeros((12, 1), np.int64))


@kernel
def _update_band_powers(state: GateState, samples: Floats) -> None:
    """`samples` is one step, after the sample that precedes it."""
    low_energy = mid_energy = high_energy = 0.0
    for i in range(1, len(samples)):
        state.lowpass_states[0] += 0.38 * (samples[i] - state.lowpass_states[0])
        state.lowpass_states[1] += 0.08 * (state.lowpass_states[0] - state.lowpass_states[1])
        low_energy += state.lowpass_states[1] ** 2
        mid_energy += (state.lowpass_states[0] - state.lowpass_states[1]) ** 2
        high_energy += (samples[i] - samples[i - 1]) ** 2
    state.low_power[0] = low_energy / _STEP_SAMPLES
    silent = mid_energy + high_energy < _DIGITAL_SILENCE * _STEP_SAMPLES
    state.nonsilent_step_count[0] += not silent
    step_count = state.nonsilent_step_count[0]
    state.leading_silent_step_count[0] += step_count == 0
    for band, energy in enumerate((mid_energy, high_energy)):
        recent = state.recent[band]
        recent[0], recent[1], recent[2], recent[3] = recent[1], recent[2], recent[3], energy / _STEP_SAMPLES
        if not silent:
            state.smoothed[band] += (recent[3] - state.smoothed[band]) / min(step_count, _SMOOTHING_STEPS)
            if step_count > 1:  # the first step may be partly silent, and a mean of few steps needs a margin
                margin = 1 if step_count >= _SMOOTHING_STEPS else 2
                state.noise_floor[band, step_count % _NOISE_FLOOR_STEPS] = margin * state.smoothed[band]


@kernel
def _detect_mains_hum(state: GateState, f0: float) -> bool:
    if f0 > 0:
        is_mains = False
        for hz in _MAINS_HZ:
            is_mains |= abs(f0 / hz - 1) < _MAINS_TOLERANCE
        state.mains_fraction[0] += _MAINS_SMOOTHING * (is_mains - state.mains_fraction[0])
    return bool(state.mains_fraction[0] > 0.6)


@kernel
def _detect_held_note(state: GateState, f0: float, power: float, is_above_floor: bool) -> bool:
    """A note fills the floor's window with itself. Unlike a steady noise, it began as a rise above the floor."""
    state.note_gap_step_count[0] = 0 if f0 > _MIN_NOTE_HZ else state.note_gap_step_count[0] + 1
    follows_silence = state.leading_silent_step_count[0] > _MIN_NOTE_STEPS > state.nonsilent_step_count[0]
    if state.note_gap_step_count[0] > _MAX_NOTE_GAP_STEPS:
        state.note_step_count[0] = 0
    elif state.note_step_count[0] > 0 or is_above_floor or (follows_silence and power > _STARTUP_NOTE_POWER):
        state.note_step_count[0] += 1
    min_step_count = 0 if state.nonsilent_step_count[0] < _STARTUP_STEPS else _MIN_NOTE_STEPS
    return bool(f0 > 0 and min_step_count < state.note_step_count[0] < _MAX_NOTE_STEPS)


@kernel
def _update_click(state: GateState) -> None:
    """Track an abrupt rise outside voiced speech. A key's resonance is periodic enough to pass for a vowel."""
    recent = state.recent[0]
    state.click_steps[0] = max(state.click_steps[0] - 1, 0)
    if recent[3] > _CLICK_RISE_RATIO * recent[2] and state.voiced_step_count[0] < 4:
        state.click_steps[0], state.click_peak[0] = _CLICK_STEPS, 0
    state.click_peak[0] = max(state.click_peak[0], recent[3])


@kernel
def _classify_step(state: GateState) -> tuple[bool, bool]:
    """Return whether the step is above the floor in a band, and whether it is also shaped like speech."""
    above = speechlike = False
    is_loud_start = (
        state.nonsilent_step_count[0] < _STARTUP_STEPS and state.recent[0, 3] + state.recent[1, 3] / 4 > _STARTUP_POWER
    )
    is_floor_valid = not is_loud_start and state.loud_step_count[0] <= 5
    for band in range(2):
        recent = state.recent[band]
        threshold = state.noise_floor[band].min() * _OPEN_RATIO if is_floor_valid else _DIGITAL_SILENCE
        above |= recent[3] > threshold
        if recent[1:].min() > threshold:
            steady = recent.max() < _STEADY_RATIO * recent.min()
            rising = recent[0] < recent[1] < recent[2] < recent[3]
            pitched = state.voiced_step_count[0] > 1 and 2 * (recent[2] + recent[3]) > recent[0] + recent[1]
            pitched &= recent[3] < _OPEN_RATIO * recent[2]  # excludes a new click during the decay of another
            speechlike |= steady or rising or pitched
    has_no_history = state.nonsilent_step_count[0] + state.leading_silent_step_count[0] <= _SMOOTHING_STEPS
    return above, speechlike or (is_loud_start and has_no_history)


@kernel
def _update_gain(state: GateState, f0: float, power: float) -> None:
    state.voiced_step_count[0] = state.voiced_step_count[0] + 1 if f0 > 0 else 0
    floor = state.noise_floor[0].min()
    is_hum = _detect_mains_hum(state, f0)
    is_note = _detect_held_note(state, f0, power, state.recent[0, 3] > _OPEN_RATIO * floor)
    is_loud = power > _MAX_NOISE_POWER or (not is_hum and (is_note or (f0 > 0 and power > _MAX_VOICED_NOISE_POWER)))
    state.loud_step_count[0] = state.loud_step_count[0] + 1 if is_loud else 0
    above_noise_floor = is_loud or state.recent[0, 3] > _HUM_RATIO * floor
    state.noise_only_step_count[0] = 0 if above_noise_floor else state.noise_only_step_count[0] + 1
    above, speechlike = _classify_step(state)
    state.speech_score[0] = min(state.speech_score[0] + 1, 6) if speechlike else max(state.speech_score[0] - 1, 0)
    state.hangover_steps[0] = _HANGOVER_STEPS if state.speech_score[0] > 3 else max(state.hangover_steps[0] - 1, 0)
    if above and state.hangover_steps[0] > 0:
        state.hold_steps[0] = _HOLD_STEPS
    else:
        state.hold_steps[0] = max(state.hold_steps[0] - 1, 5 if speechlike else 0)
    state.gain[0] = 1.0 if state.hold_steps[0] > 0 else state.gain[0] * _RELEASE_FACTOR * (state.gain[0] > 1e-3)


@kernel
def run_gate(state: GateState, signal: Floats, f0: Floats, powers: Floats, gains: Floats, masks: Bools) -> None:
    """Fill `gains`, (frames,), and `masks`, (3, frames): at the noise floor; in a click; bass above the floor.

    The gate analyses the newest samples, so the look-ahead lets it open before an onset.
    """
    for frame in range(len(f0)):
        state.pending_samples[0] += state.hop_length
        if state.pending_samples[0] >= _STEP_SAMPLES:
            state.pending_samples[0] = 0
            end = get_frame_end(signal, state.hop_length, frame, len(f0))
            _update_band_powers(state, signal[end - _STEP_SAMPLES - 1 : end])
            _update_click(state)
            _update_gain(state, f0[frame], powers[frame])
        gains[frame] = state.gain[0]
        masks[0, frame] = state.noise_only_step_count[0] >= min(3, state.nonsilent_step_count[0])
        masks[1, frame] = state.click_steps[0] > 0 and state.recent[0, 3] < _CLICK_DECAY_RATIO * state.click_peak[0]
        is_above_floor = state.recent[0, 3] > _OPEN_RATIO * state.noise_floor[0].min()
        masks[2, frame] = is_above_floor and state.low_power[0] > _MIN_BASS_FRACTION * powers[frame]
