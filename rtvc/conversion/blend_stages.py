"""The stages from the analysis to the target's envelopes, for one voice and for a blend."""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from rtvc.conversion.activation_stages import ActivationSolver, ExtractorPool, FeatureExtraction
from rtvc.conversion.effects import F0Effects
from rtvc.conversion.envelope_mapper import EnvelopeCorrection, ExemplarMix
from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.conversion.solver_factory import SolverFactory
from rtvc.core.array_types import Doubles, Floats
from rtvc.vocoder.envelope import BIN_HZ
from rtvc.voice.blend import BlendedVoice, measure_log_level
from rtvc.voice.model import Voice

type LabelledStages = list[tuple[str, FrameStage]]

_WEIGHT_TIME_CONSTANT_SECONDS = 0.06
_PASSBAND_FRACTION = 0.88  # of a parent's band; above it lies a resampler's roll-off
_ANCHOR_BIN_COUNT = round(1000 / BIN_HZ)


def _build_parent_stages(voice: Voice, factory: SolverFactory, low_latency: bool) -> LabelledStages:
    return [
        ("solver", ActivationSolver(factory)),
        ("mix and residual", ExemplarMix(voice, predict_next_frame=low_latency)),
        ("mix and residual", EnvelopeCorrection(voice, predict_next_frame=low_latency)),
    ]


def _widen_envelopes(envelopes: Floats, wide_envelopes: Floats) -> Floats:
    """Continue `envelopes` with the shape of `wide_envelopes`, joined at equal levels."""
    if envelopes.shape == wide_envelopes.shape:
        return envelopes
    edge = int(_PASSBAND_FRACTION * envelopes.shape[1])
    anchor = slice(edge - _ANCHOR_BIN_COUNT, edge)
    offsets = (envelopes[:, anchor] - wide_envelopes[:, anchor]).mean(axis=1, keepdims=True)
    return np.concatenate([envelopes[:, :edge], wide_envelopes[:, edge:] + offsets], axis=1)


def _interpolate(values: Sequence[Floats], weights: Floats) -> Floats:
    """Return the sum of each parent's (frames, ...) values, scaled by its column of (frames, parents) `weights`."""
    total = np.zeros_like(values[0])
    for parent_values, parent_weights in zip(values, weights.T, strict=True):
        total += (parent_values.T * parent_weights).T
    return total


class BlendFeatures(FrameStage):
    """Sets `parent_blocks` to one block of features for each parent."""

    def __init__(self, voice: BlendedVoice) -> None:
        self._pool = ExtractorPool()
        self._extractions = [FeatureExtraction(parent, self._pool) for parent in voice.parents]

    def reset(self) -> None:
        self._pool.clear()
        for extraction in self._extractions:
            extraction.reset()

    def process(self, block: FrameBlock) -> FrameBlock:
        block.parent_blocks = [extraction.process(copy.copy(block)) for extraction in self._extractions]
        return block


class BlendMix(FrameStage):
    """Sets `envelopes`, `aperiodicity` and `voiced_fractions` to the weighted means of the parents' own.

    Any thread may set `target_weights`, which the weights then approach frame by frame. `windows` and `activations`
    are the base parent's. Also sets `blend_weights`.
    """

    def __init__(self, voice: BlendedVoice, factory: SolverFactory, *, low_latency: bool) -> None:
        self.target_weights, self._base_index = voice.weights, voice.base_index
        self._parent_stages = [
            [stage for _, stage in _build_parent_stages(parent, parent_factory, low_latency)]
            for parent, parent_factory in zip(voice.parents, factory.parent_factories, strict=True)
        ]
        self.latency_seconds = sum(stage.latency_seconds for stage in self._parent_stages[0])
        # Without the differences in recording level, a change of weights does not change the loudness.
        levels = np.array([measure_log_level(parent) for parent in voice.parents], np.float32)
        self._level_offsets = levels - levels[voice.base_index]
        self._step = voice.features.hop_ms / 1000 / _WEIGHT_TIME_CONSTANT_SECONDS
        self._weights = np.array(voice.weights)

    def reset(self) -> None:
        self._weights = np.array(self.target_weights)
        for stages in self._parent_stages:
            for stage in stages:
                stage.reset()

    def _advance_weights(self, frame_count: int) -> Doubles:
        target, frame_weights = np.array(self.target_weights), np.empty((frame_count, len(self._weights)))
        for frame in range(frame_count):
            self._weights += self._step * (target - self._weights)
            frame_weights[frame] = self._weights
        return frame_weights

    def process(self, block: FrameBlock) -> FrameBlock:
        results = block.parent_blocks
        for result, stages, level_offset in zip(results, self._parent_stages, self._level_offsets, strict=True):
            for stage in stages:
                stage.process(result)
            result.envelopes -= level_offset
        vars(block).update(vars(results[self._base_index]))
        block.blend_weights = self._advance_weights(len(block.envelopes))
        weights = block.blend_weights.astype(np.float32)
        block.envelopes = _interpolate([_widen_envelopes(r.envelopes, block.envelopes) for r in results], weights)
        block.aperiodicity = _interpolate([result.aperiodicity for result in results], weights)
        block.voiced_fractions = _interpolate([result.voiced_fractions for result in results], weights)
        return block


class BlendF0Shift(FrameStage):
    """Moves `f0` from the statistics of the blend's initial weights, to which it was mapped, to the current ones."""

    def __init__(self, voice: Voice) -> None:
        self._initial, self._pitches = voice.metadata.pitch, [parent.metadata.pitch for parent in voice.parents]

    def compute_means(self, block: FrameBlock) -> Doubles:
        """Return the mean log2 F0 at the weights of each frame."""
        return np.asarray((block.blend_weights * [pitch.mean for pitch in self._pitches]).sum(axis=1))

    def process(self, block: FrameBlock) -> FrameBlock:
        if not block.parameters.keep_melody and (voiced_mask := block.f0 > 0).any():
            transposition = block.parameters.pitch / 12
            offsets = np.log2(np.where(voiced_mask, block.f0, 1), dtype=np.float64) - transposition - self._initial.mean
            deviations = (block.blend_weights * [pitch.standard_deviation for pitch in self._pitches]).sum(axis=1)
            scales = (deviations / (self._initial.standard_deviation + 1e-9)).clip(0.5, 2)
            block.f0[:] = voiced_mask * 2 ** (self.compute_means(block) + transposition + offsets * scales)
        return block


def build_voice_stages(
    voice: Voice, factory: SolverFactory, *, low_latency: bool
) -> tuple[LabelledStages, LabelledStages]:
    """Return the stages that produce the target's envelopes, and those that follow the F0 mapping."""
    get_target_mean: Callable[[FrameBlock], float | Doubles]
    if isinstance(voice, BlendedVoice):
        mix, shift = BlendMix(voice, factory, low_latency=low_latency), BlendF0Shift(voice)
        envelope_stages: LabelledStages = [("features", BlendFeatures(voice)), ("solver", mix)]
        f0_stages, get_target_mean = list[FrameStage]([shift]), shift.compute_means
    else:
        envelope_stages = [("features", FeatureExtraction(voice)), *_build_parent_stages(voice, factory, low_latency)]
        f0_stages, get_target_mean = [], lambda block: voice.metadata.pitch.mean
    f0_stages.append(F0Effects(get_target_mean, hop_seconds=voice.features.hop_ms / 1000))
    return envelope_stages, [("gate and prosody", stage) for stage in f0_stages]
