"""Fits the residual map and the sharpening, by converting frames of the dictionary's own recordings.

Each frame is solved with its neighbours in time excluded from the search, so no recording has to be held out. A
paired voice also converts its source's frames, without the target's reading of the same words.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from rtvc.conversion.envelope_mapper import EnvelopeCorrection, ExemplarMix
from rtvc.conversion.solver_factory import create_cpu_solver
from rtvc.core.array_types import Floats, Ints
from rtvc.dsp.frame_stacking import stack_frames
from rtvc.dsp.mel import build_cepstral_basis
from rtvc.dsp.regression import fit_partial_least_squares, fit_ridge
from rtvc.exemplar.dictionary import get_successor_rows
from rtvc.exemplar.linear_map import LinearMap
from rtvc.exemplar.quantization import Codes, dequantize_log_magnitudes
from rtvc.exemplar.solver import Activations
from rtvc.training.utterance import UtteranceFrames
from rtvc.vocoder.envelope import BIN_HZ
from rtvc.voice.model import Voice, delta_decode

_SEGMENT_FRAMES = 200
_EXCLUSION_RADIUS_MS = 400
_NO_ROW = -1000  # its neighbourhood has no exemplar
_ORDER = 39
_MEL_PENALTY, _CONTENT_PENALTY = 0.3, 0.15
_MEL_FLOOR, _CONTENT_FLOOR = 0.05, 0.5
_MAX_FACTORS = 30
# (Hz, gain) on an any-speaker voice's residual, whose low frequencies carry more speaker identity than content.
_RESIDUAL_GAIN_CURVE = (400, 1100), (0.3, 1.0)


def _sample_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    return [items[index] for index in np.linspace(0, len(items) - 1, min(len(items), max_count)).round().astype(int)]


def _split_into_segments(rows: Ints) -> list[Ints]:
    return np.array_split(rows, len(rows) // _SEGMENT_FRAMES + 1)


def _solve_held_out(voice: Voice, windows: Floats, held_out_rows: Ints) -> Activations:
    radius = _EXCLUSION_RADIUS_MS // voice.features.hop_ms
    return create_cpu_solver(voice).solve(windows, held_out_rows[:, None] + np.array([-radius, radius]))


def _convert_held_out_frames(
    voice: Voice, rows: Ints, *, with_next_frame: bool = False, aligned: Sequence[UtteranceFrames] = ()
) -> tuple[Floats, Floats, Floats]:
    """Return, for a sample of `rows` and `aligned`, the residual map's input, the mixed envelopes and the true ones.

    The envelopes are (1, frames, bins), or `with_next_frame` (2, frames, bins): each frame and its successor.
    """
    max_count = voice.solver.capabilities.max_fit_frames // _SEGMENT_FRAMES // (2 if aligned else 1)
    mixers = [ExemplarMix(voice), ExemplarMix(voice, predict_next_frame=True)][: 1 + with_next_frame]
    correction, exemplars = EnvelopeCorrection(voice), voice.exemplars

    def convert_own_segments() -> Iterator[tuple[Floats, Activations, Codes]]:
        for segment in _sample_evenly(_split_into_segments(rows), max_count):
            windows = stack_frames(voice.dictionary.frames, segment, length=voice.context)
            activations = _solve_held_out(voice, windows, segment)
            if exemplars.source_delta_codes is None:
                residuals = correction.compute_feature_residuals(windows, activations)
            else:
                source_envelopes = dequantize_log_magnitudes(delta_decode(exemplars.source_delta_codes[segment]))
                residuals = correction.compute_spectral_residuals(source_envelopes, activations)
            yield residuals, activations, exemplars.codes[[segment, get_successor_rows(voice.dictionary, segment)], :]

    def convert_aligned_segments() -> Iterator[tuple[Floats, Activations, Codes]]:
        # An aligned frame's envelope is a copy of an exemplar's, which identifies the row even after pruning.
        rows_by_envelope = {codes.tobytes(): row for row, codes in enumerate(exemplars.codes)}
        segments = [
            (utterance, segment + voice.context)
            for utterance in aligned
            for segment in _split_into_segments(np.flatnonzero(utterance.speech_mask[voice.context : -1]))
            if len(segment)
        ]
        for utterance, segment in _sample_evenly(segments, max_count):
            windows = stack_frames(utterance.features, segment, length=voice.context)
            held_out_rows = [rows_by_envelope.get(codes.tobytes(), _NO_ROW) for codes in utterance.codes[segment]]
            activations = _solve_held_out(voice, windows, np.array(held_out_rows))
            residuals = correction.compute_feature_residuals(windows, activations)
            yield residuals, activations, utterance.codes[[segment, segment + 1], :]

    inputs, mixed, real = [], [], []
    for residuals, activations, codes in itertools.chain(convert_own_segments(), convert_aligned_segments()):
        inputs.append(residuals)
        mixed.append([mixer.mix_envelopes(activations) for mixer in mixers])
        real.append(dequantize_log_magnitudes(codes[: len(mixers)]))
    return np.concatenate(inputs), np.concatenate(mixed, axis=1), np.concatenate(real, axis=1)


def _fit_sharpening(converted: Floats, real: Floats, analysis: Floats, synthesis: Floats) -> LinearMap:
    """Return the map that restores the target's variance to each mel-cepstral coefficient but the 0th."""
    gains = ((real.std(axis=0) / (converted.std(axis=0) + 1e-6)).clip(1, 2) - 1)[1:]
    return LinearMap(analysis[1:] * gains[:, None], -converted.mean(axis=0)[1:] * gains, synthesis[1:])


def fit_corrections(voice: Voice, aligned: Sequence[UtteranceFrames] = ()) -> Voice:
    """Fit a ridge map from the feature residual to the mel-cepstral error, and then the sharpening.

    `aligned` has the frames of a paired voice's source, unless the dictionary is made of them.
    """
    analysis, synthesis = build_cepstral_basis(bins=voice.bins, sample_rate=voice.sample_rate, order=_ORDER)
    means, mel = voice.exemplars.source.mean(axis=0, dtype=np.float32) + 1e-9, voice.features.mel
    floors = _MEL_FLOOR * means if mel else np.full_like(means, _CONTENT_FLOOR)
    voice = dataclasses.replace(voice, residual_floors=np.tile(floors, voice.context))
    inputs, mixed, real = _convert_held_out_frames(
        voice, np.flatnonzero(voice.exemplars.usable), with_next_frame=True, aligned=aligned
    )
    converted, expected = mixed @ analysis.T, real @ analysis.T
    matrix, bias = fit_ridge(
        inputs, np.hstack([*(expected - converted)]), penalty=_MEL_PENALTY if mel else _CONTENT_PENALTY
    )
    gain_curve = (
        1 if voice.metadata.kind == "paired" else np.interp(BIN_HZ * np.arange(voice.bins), *_RESIDUAL_GAIN_CURVE)
    )
    residual, next_residual = (
        LinearMap(np.ascontiguousarray(half.T), offset, (synthesis * gain_curve).astype(np.float32))
        for half, offset in zip(np.hsplit(matrix, 2), np.split(bias, 2), strict=True)
    )
    corrected = converted[0] + inputs @ residual.down_projection.T + residual.bias
    loud_mask = expected[0, :, 0] >= np.percentile(expected[0, :, 0], 20)
    sharpening = _fit_sharpening(corrected[loud_mask], expected[0, loud_mask], analysis, synthesis)
    return dataclasses.replace(voice, residual=residual, next_residual=next_residual, sharpening=sharpening)


def average_residual_maps(base: Voice, extended: Voice) -> Voice:
    """Return `extended` with its residual maps and those of `base` averaged by the speech that each was fitted to.

    A paired voice does not store its source's frames, so only the maps of `base` hold what they contributed.
    """
    base_fraction = base.metadata.speech_seconds / extended.metadata.speech_seconds

    def average_maps(old: LinearMap | None, new: LinearMap | None) -> LinearMap | None:
        if not old or not new:
            return new
        down_projection = new.down_projection + base_fraction * (old.down_projection - new.down_projection)
        return LinearMap(down_projection, new.bias + base_fraction * (old.bias - new.bias), new.up_projection)

    return dataclasses.replace(
        extended,
        residual=average_maps(base.residual, extended.residual),
        next_residual=average_maps(base.next_residual, extended.next_residual),
    )


def _select_factor_count(inputs: Floats, outputs: Floats) -> int:
    """By four-fold cross-validation. The paper's 20 overfit when there are few sentences."""
    errors = np.zeros(_MAX_FACTORS)
    for fold in np.array_split(np.arange(len(inputs)), 4):
        x, y = np.delete(inputs, fold, axis=0), np.delete(outputs, fold, axis=0)
        down_projection, up_projection = fit_partial_least_squares(x, y, factors=_MAX_FACTORS)
        scores, remainder = (inputs[fold] - x.mean(axis=0)) @ down_projection.T, outputs[fold] - y.mean(axis=0)
        for factor in range(_MAX_FACTORS):
            remainder -= np.outer(scores[:, factor], up_projection[factor])
            errors[factor] += np.square(remainder).sum()
    return int(errors.argmin()) + 1


def fit_spectral_residual(voice: Voice, development_rows: Ints) -> Voice:
    """Fit the paper's map: dynamic partial least squares from equation 14's residual to equation 15's."""
    inputs, mixed, real = _convert_held_out_frames(voice, development_rows)
    errors = real[0] - mixed[0]
    errors -= errors.mean(axis=1, keepdims=True)
    down_projection, up_projection = fit_partial_least_squares(
        inputs, errors, factors=_select_factor_count(inputs, errors)
    )
    bias = np.append(
        -down_projection @ inputs.mean(axis=0), np.float32(1)
    )  # a last factor, always 1, adds the mean error
    residual = LinearMap(
        np.pad(down_projection, ((0, 1), (0, 0))), bias, np.vstack([up_projection, errors.mean(axis=0)])
    )
    return dataclasses.replace(voice, residual=residual)
