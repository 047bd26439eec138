"""Log-F0 mean and variance mapping, from the user's estimated statistics to the target's."""

import copy
import math
from typing import Self

from rtvc.conversion.f0_estimator import (
    CONVERGENCE_SECONDS,
    F0EstimatorState,
    compute_posterior_mean,
    create_f0_estimator_state,
    get_source_deviation,
    restore_prior,
    update_estimate,
)
from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Bools, Floats
from rtvc.dsp.jit import kernel
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.vocoder.pitch_tracker import MAX_F0_HZ, MIN_F0_HZ, MIN_MODAL_F0_HZ

_MIN_F0_SCALE, _MAX_F0_SCALE = 0.75, 1.4  # flatter intonation loses meaning and gains no speaker similarity
_PRIOR_SECONDS = 8.0


@kernel
def _map_f0(
    state: F0EstimatorState,
    f0: Floats,
    voiced_fractions: Floats,
    voicing_margins: Floats,
    background_mask: Bools,
    speaker_change_mask: Bools,
    hop_seconds: float,
    mean: float,
    standard_deviation: float,
) -> None:
    """Map `f0` in place to this log2 mean and standard deviation, while estimating the source's."""
    for frame in range(len(f0)):
        if speaker_change_mask[frame]:
            restore_prior(state)
        if f0[frame] == 0:
            state.note_seconds[0] = 0
            continue
        octave = math.log2(f0[frame])
        if state.seconds[0] == 0 or (f0[frame] > MIN_MODAL_F0_HZ and not background_mask[frame]):
            weight = voiced_fractions[frame] ** 2 * (voicing_margins[frame] > 0) + 0.02  # other frames repeat an old F0
            update_estimate(state, octave, hop_seconds, weight)
        scale = min(max(standard_deviation / get_source_deviation(state), _MIN_F0_SCALE), _MAX_F0_SCALE)
        f0[frame] = 2 ** (mean + (octave - state.centre[0]) * scale)


@kernel
def _transpose_f0(f0: Floats, semitones: float) -> None:
    for frame in range(len(f0)):
        if f0[frame] > 0:
            f0[frame] = min(max(f0[frame] * 2 ** (semitones / 12), MIN_F0_HZ), 2 * MAX_F0_HZ)


class F0Mapper(FrameStage):
    """Maps `f0` to the target's statistics unless `keep_melody` is set, and transposes it by `pitch`."""

    def __init__(self, *, target: LogF0Statistics, source: LogF0Statistics | None, hop_seconds: float) -> None:
        """`source` is None if the source speaker is unknown."""
        self._target, self._source, self._hop_seconds = target, source, hop_seconds
        self.reset()

    def reset(self) -> None:
        self.set_source_statistics(self._source)

    def set_source_statistics(self, statistics: LogF0Statistics | None) -> None:
        """Hold the estimate at `statistics` until another speaker is found, or restart it if that is None."""
        self._state = create_f0_estimator_state(statistics, CONVERGENCE_SECONDS)

    def set_prior_statistics(self, statistics: LogF0Statistics) -> None:
        """Restart the estimate from `statistics`, such as an earlier run's. It still adapts."""
        self._state = create_f0_estimator_state(statistics, _PRIOR_SECONDS)

    def get_source_statistics(self) -> LogF0Statistics | None:
        """Return the current estimate, or None before the first voiced frame."""
        state = self._state
        if (seconds := float(state.seconds[0])) <= 0:
            return None
        return LogF0Statistics(compute_posterior_mean(state.mean[0], seconds), get_source_deviation(state), seconds)

    def copy_adaptive_state(self, other: Self) -> None:
        if not self._source and not other._source:
            self._state = copy.deepcopy(other._state)

    def process(self, block: FrameBlock) -> FrameBlock:
        if not block.parameters.keep_melody:  # a song says nothing about the speaking range
            _map_f0(
                self._state,
                block.f0,
                block.voiced_fractions,
                block.analysis.voicing_margins,
                block.background_mask,
                block.speaker_change_mask,
                self._hop_seconds,
                self._target.mean,
                self._target.standard_deviation,
            )
        _transpose_f0(block.f0, block.parameters.pitch)
        return block
