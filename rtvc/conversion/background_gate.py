"""A gate on talkers and music far below the user's level, which the noise gate takes for speech.

Only periodic or bass-heavy sound closes it, so a whisper at any level passes. An `octave` is log2(F0 / Hz).
"""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Bools, Doubles, Floats
from rtvc.dsp.jit import kernel

# The user's level is an upper expectile, in dB, of the recent voiced foreground frames: about 3 dB above speech's RMS.
_LEVEL_MEMORY_SECONDS, _MAX_LEVEL_STEP_DB, _DOWNWARD_WEIGHT = 2.5, 8.0, 0.3
_MAX_LEVEL_DB = -15.0  # so that shouting cannot put normal speech in the background
_MIN_LEVEL_SECONDS = 0.8  # of voiced speech, before which the gate stays open
_SMOOTHING_SECONDS = 0.04
_FOREGROUND_DB, _REOPENING_DB = -20.0, -17.0  # relative to the user's level, without and with a known background
# Voiced sound far above the level is the real user's. After a level that could be a user's, it must outlast a shout.
_TAKEOVER_DB, _MIN_USER_LEVEL_DB, _TAKEOVER_SECONDS, _SHOUT_SECONDS = 13.0, -41.0, 0.15, 2.0
_DECAY_SECONDS, _PAUSE_SECONDS = 0.35, 0.6  # after the last foreground frame: evidence counts; the gate may close
_EVIDENCE_SECONDS, _MIN_RUN_SECONDS = 0.08, 0.025  # of periodic frames: in all, and consecutive
# A frame is periodic if its F0 candidate is clear and continuous, as in a vowel, or weak and constant, as in a chord.
_VOWEL_MARGIN, _MAX_VOWEL_GLIDE, _CHORD_MARGIN, _MAX_CHORD_GLIDE = 0.1, 8.0, -0.3, 0.8  # glides in octaves a second
_BASS_EVIDENCE_SECONDS = 0.3  # without a gliding vowel: dense music, in which the tracker finds no F0
_MIN_EVIDENCE_DB = -50.0  # fainter sound, such as the end of the user's reverberation, is the noise gate's concern
_BACKGROUND_MEMORY_SECONDS = 5.0
_RELEASE_SECONDS = 0.02
# Soft speech in the user's F0 range is the user's after this much voicing. Below _FAINT_DB it takes six times as long.
_RECOVERY_SECONDS, _RECOVERY_OCTAVES, _FAINT_DB = 1.2, 0.4, -33.0
_MIN_SPEECH_GLIDE, _MIN_GLIDE_FRACTION = 0.5, 0.25  # speech glides in 70% of its frames, instruments in under 10%


class _BackgroundState(NamedTuple):
    hop_seconds: float
    smoothed_power: Doubles
    level_db: Doubles
    octave: Doubles  # the user's mean
    level_seconds: Doubles  # of voiced speech in `level_db`
    louder_seconds: Doubles  # of voiced sound above _TAKEOVER_DB
    pause_seconds: Doubles  # since the last foreground frame
    run_seconds: Doubles  # of consecutive voiced frames
    previous_octave: Doubles
    quiet_seconds: Doubles  # of voiced sound in this pause, whose means follow
    quiet_level_db: Doubles
    quiet_octave: Doubles
    quiet_glide_fraction: Doubles
    bass_seconds: Doubles  # a leaky count in this pause, since the last gliding vowel
    background_seconds: Doubles  # remaining time for which a background is assumed
    gain: Doubles


@kernel
def _restart_level(state: _BackgroundState, level_db: float, octave: float, seconds: float) -> None:
    state.level_db[0], state.octave[0], state.level_seconds[0] = level_db, octave, seconds
    state.louder_seconds[0] = state.pause_seconds[0] = state.quiet_seconds[0] = state.background_seconds[0] = 0


@kernel
def _update_user_level(state: _BackgroundState, level_db: float, octave: float) -> bool:
    """Add a voiced foreground frame. Return whether its speaker replaces the one who was taken for the user."""
    excess_db = level_db - state.level_db[0]
    if excess_db > _TAKEOVER_DB or state.level_seconds[0] == 0:
        state.louder_seconds[0] += state.hop_seconds
        is_user_level = state.level_db[0] > _MIN_USER_LEVEL_DB and state.level_seconds[0] > _TAKEOVER_SECONDS
        if state.louder_seconds[0] > (
            _SHOUT_SECONDS if is_user_level else min(state.level_seconds[0], _TAKEOVER_SECONDS)
        ):
            _restart_level(state, level_db, octave, state.hop_seconds)
            return True
        return False
    state.louder_seconds[0] = max(state.louder_seconds[0] - state.hop_seconds / 2, 0)
    state.level_seconds[0] = min(state.level_seconds[0] + state.hop_seconds, _LEVEL_MEMORY_SECONDS)
    rate = state.hop_seconds / state.level_seconds[0]
    state.level_db[0] += rate * min(max(excess_db, _DOWNWARD_WEIGHT * excess_db), _MAX_LEVEL_STEP_DB)
    state.octave[0] += rate * (octave - state.octave[0])
    return False


@kernel
def _matches_user(state: _BackgroundState) -> bool:
    """Return whether the pause's periodic sound is speech in the user's F0 range."""
    is_same_range = abs(state.quiet_octave[0] - state.octave[0]) < _RECOVERY_OCTAVES
    return bool(is_same_range and state.quiet_glide_fraction[0] > _MIN_GLIDE_FRACTION)


@kernel
def _update_quiet_sound(state: _BackgroundState, level_db: float, octave: float, glide: float) -> bool:
    """Add a periodic frame of a pause, and adopt its level if it is the user's. Return whether the speaker changes."""
    state.quiet_seconds[0] += state.hop_seconds
    rate = state.hop_seconds / min(state.quiet_seconds[0], _LEVEL_MEMORY_SECONDS)
    state.quiet_level_db[0] += rate * (level_db - state.quiet_level_db[0])
    state.quiet_octave[0] += rate * (octave - state.quiet_octave[0])
    state.quiet_glide_fraction[0] += rate * ((glide > _MIN_SPEECH_GLIDE) - state.quiet_glide_fraction[0])
    is_faint = state.quiet_level_db[0] - state.level_db[0] < _FAINT_DB
    is_user = _matches_user(state)
    has_evidence = state.quiet_seconds[0] > _EVIDENCE_SECONDS and state.level_seconds[0] >= _MIN_LEVEL_SECONDS
    if has_evidence and (is_faint or not is_user):
        state.background_seconds[0] = _BACKGROUND_MEMORY_SECONDS
    is_user &= state.quiet_seconds[0] > _RECOVERY_SECONDS * (6 if is_faint else 1)
    was_brief = state.level_seconds[0] < _MIN_LEVEL_SECONDS and state.quiet_seconds[0] > _RECOVERY_SECONDS
    if is_user or was_brief:  # a level from little sound, such as a cough or a shout, was not the user's
        _restart_level(state, state.quiet_level_db[0], state.quiet_octave[0], _RECOVERY_SECONDS)
    return bool(was_brief and not is_user)


@kernel
def _update_bass_evidence(state: _BackgroundState, is_bass: bool, is_gliding_vowel: bool) -> None:
    is_user = state.quiet_seconds[0] > 2 * _EVIDENCE_SECONDS and _matches_user(state)
    step_seconds = state.hop_seconds * (1 if is_bass else -0.5)
    state.bass_seconds[0] = 0 if is_gliding_vowel or is_user else max(state.bass_seconds[0] + step_seconds, 0)
    if is_bass and state.bass_seconds[0] > _BASS_EVIDENCE_SECONDS and state.level_seconds[0] >= _MIN_LEVEL_SECONDS:
        state.background_seconds[0] = _BACKGROUND_MEMORY_SECONDS


@kernel
def _run_background_gate(
    state: _BackgroundState,
    f0: Floats,
    f0_candidates_hz: Floats,
    voicing_margins: Floats,
    powers: Floats,
    noise_mask: Bools,
    bass_mask: Bools,
    is_enabled: bool,
    gains: Floats,
    background_mask: Bools,
    speaker_change_mask: Bools,
) -> None:
    """Fill the two masks. If `is_enabled`, scale `gains`, and zero `f0` where the gate is closed."""
    hop_seconds = state.hop_seconds
    for frame in range(len(f0)):
        state.smoothed_power[0] += hop_seconds / _SMOOTHING_SECONDS * (powers[frame] - state.smoothed_power[0])
        level_db, octave = 10 * math.log10(state.smoothed_power[0] + 1e-20), math.log2(f0_candidates_hz[frame])
        threshold_db = _REOPENING_DB if state.background_seconds[0] > 0 else _FOREGROUND_DB
        is_foreground = state.level_seconds[0] == 0 or level_db > min(state.level_db[0], _MAX_LEVEL_DB) + threshold_db
        glide, margin = abs(octave - state.previous_octave[0]) / hop_seconds, voicing_margins[frame]
        is_periodic = margin > _CHORD_MARGIN and glide < (
            _MAX_VOWEL_GLIDE if margin > _VOWEL_MARGIN else _MAX_CHORD_GLIDE
        )
        is_periodic &= f0[frame] > 0 or not noise_mask[frame]  # hum is no evidence
        state.run_seconds[0] = state.run_seconds[0] + hop_seconds if is_periodic else 0
        state.background_seconds[0] = max(state.background_seconds[0] - hop_seconds, 0)
        state.pause_seconds[0] += hop_seconds
        is_voiced, has_changed = state.run_seconds[0] > _MIN_RUN_SECONDS, False
        if is_foreground:
            state.pause_seconds[0] = state.quiet_seconds[0] = state.bass_seconds[0] = 0
            has_changed = is_voiced and f0[frame] > 0 and _update_user_level(state, level_db, octave)
        elif state.pause_seconds[0] > _DECAY_SECONDS and level_db > state.level_db[0] + _MIN_EVIDENCE_DB:
            _update_bass_evidence(
                state, bass_mask[frame], is_voiced and glide > _MIN_SPEECH_GLIDE and margin > _VOWEL_MARGIN
            )
            has_changed = is_voiced and _update_quiet_sound(state, level_db, octave, glide)
        state.previous_octave[0] = octave
        background_mask[frame], speaker_change_mask[frame] = not is_foreground, has_changed
        if state.background_seconds[0] > 0 and state.pause_seconds[0] > _PAUSE_SECONDS:
            state.gain[0] *= (1 - hop_seconds / _RELEASE_SECONDS) * (state.gain[0] > 1e-3)
        else:
            state.gain[0] = 1
        if is_enabled:
            gains[frame] *= state.gain[0]
            f0[frame] *= state.gain[0] > 0


class BackgroundGate(FrameStage):
    """Sets `background_mask` and `speaker_change_mask`. With the `gate` parameter, scales `gate_gains`."""

    def __init__(self, *, hop_seconds: float) -> None:
        self._hop_seconds = hop_seconds
        self.reset()

    def reset(self) -> None:
        self._state = _BackgroundState(self._hop_seconds, *np.zeros((len(_BackgroundState._fields) - 1, 1)))

    def copy_adaptive_state(self, other: Self) -> None:
        self._state = copy.deepcopy(other._state)._replace(hop_seconds=self._hop_seconds)

    def process(self, block: FrameBlock) -> FrameBlock:
        block.background_mask, block.speaker_change_mask = np.empty(len(block.f0), bool), np.empty(len(block.f0), bool)
        _run_background_gate(
            self._state,
            block.f0,
            block.analysis.f0_candidates_hz,
            block.analysis.voicing_margins,
            block.analysis.powers,
            block.noise_mask,
            block.bass_mask,
            block.parameters.gate,
            block.gate_gains,
            block.background_mask,
            block.speaker_change_mask,
        )
        return block
