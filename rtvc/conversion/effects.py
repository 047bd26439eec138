"""Effects on the mapped F0: a constant F0, pitch correction to a scale, and whispering."""

import functools
import math
from collections.abc import Callable

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Doubles, Floats
from rtvc.vocoder.envelope import BIN_HZ

_SCALE_DEGREES = {
    "chromatic": tuple(range(12)),
    "major": (0, 2, 4, 5, 7, 9, 11),
    "minor": (0, 2, 3, 5, 7, 8, 10),
    "major-pentatonic": (0, 2, 4, 7, 9),
    "minor-pentatonic": (0, 3, 5, 7, 10),
}
_NATURAL_SEMITONES = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}
_ACCIDENTAL_SEMITONES = {"": 0, "#": 1, "b": -1}
_C0_HZ = 440 * 2 ** (-57 / 12)
# Another note must be nearer by this much, or for this long, so that vibrato does not alternate two notes.
_HYSTERESIS_SEMITONES, _HYSTERESIS_SECONDS = 0.4, 0.1
_WHISPER_CUTOFF_HZ = 500.0


@functools.cache
def _list_scale_notes(key: str, scale: str) -> Doubles:
    """Return the scale's notes over the whole F0 range, in semitones above C0."""
    tonic = _NATURAL_SEMITONES[key[0]] + _ACCIDENTAL_SEMITONES[key[1:]]
    return np.add.outer(np.arange(0, 108, 12.0), _SCALE_DEGREES[scale]).ravel() + tonic


@functools.cache
def _compute_whisper_log_gains(bins: int) -> Floats:
    """A second-order high-pass. A whisper lacks the glottal pulse's low-frequency energy, which as noise is rumble."""
    hz = BIN_HZ * np.maximum(np.arange(bins), 1)
    return np.asarray(-0.5 * np.log1p((_WHISPER_CUTOFF_HZ / hz) ** 4), np.float32)


class F0Effects(FrameStage):
    """Applies `monotone`, then `key` and `scale`, then `whisper`, to `f0` and `envelopes`."""

    def __init__(self, get_target_mean: Callable[[FrameBlock], float | Doubles], *, hop_seconds: float) -> None:
        """`get_target_mean` returns the target's mean log2 F0, for a whole block or for each of its frames."""
        self._get_target_mean, self._hop_seconds = get_target_mean, hop_seconds
        self.reset()

    def reset(self) -> None:
        self._note, self._mismatch_seconds = math.inf, 0.0

    def _correct_pitch(self, f0: Floats, notes: Doubles) -> None:
        if self._note not in notes:
            self._note = math.inf
        for frame, hz in enumerate(f0.tolist()):
            if hz == 0:
                self._note = math.inf
                continue
            semitones = 12 * math.log2(hz / _C0_HZ)
            nearest_note = float(notes[np.abs(notes - semitones).argmin()])
            self._mismatch_seconds = 0.0 if nearest_note == self._note else self._mismatch_seconds + self._hop_seconds
            advantage = abs(semitones - self._note) - abs(semitones - nearest_note)
            if advantage > _HYSTERESIS_SEMITONES or self._mismatch_seconds > _HYSTERESIS_SECONDS:
                self._note, self._mismatch_seconds = nearest_note, 0.0
            f0[frame] = _C0_HZ * 2 ** (self._note / 12)

    def process(self, block: FrameBlock) -> FrameBlock:
        parameters = block.parameters
        if parameters.monotone:
            block.f0[:] = (block.f0 > 0) * 2 ** (self._get_target_mean(block) + parameters.pitch / 12)
        if parameters.scale != "off":
            self._correct_pitch(block.f0, _list_scale_notes(parameters.key, parameters.scale))
        if parameters.whisper:
            block.envelopes[block.f0 > 0] += _compute_whisper_log_gains(block.envelopes.shape[1])
            block.f0[:] = 0
        return block
