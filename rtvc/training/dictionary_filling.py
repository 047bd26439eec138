"""Fills a small dictionary with a bundled voice's exemplars, adapted to the target.

A few seconds of speech lack most phones. The donor is the bundled voice that best predicts the target's envelopes from
the target's features, after a linear frequency warp. Kernel ridge regression from the features to the remaining error
then adapts each donor exemplar: near a recorded frame it takes that frame's error, and elsewhere the mean error.

The filled exemplars follow the recorded ones, and `metadata.exemplar_count` counts only those that were recorded.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rtvc.conversion.formant_shift import shift_formants
from rtvc.core.array_types import Bools, Floats
from rtvc.core.paths import MODELS_DIRECTORY
from rtvc.dsp.mel import build_cepstral_basis
from rtvc.exemplar.quantization import Codes, dequantize_log_magnitudes, quantize_log_magnitudes
from rtvc.features.content_extractor import join_signs
from rtvc.training.pruning import compact_exemplars, concatenate_exemplars, slice_exemplars, split_into_runs
from rtvc.training.speaker_normalization import add_cluster_offsets
from rtvc.vocoder.envelope import BIN_HZ
from rtvc.voice.metadata import read_metadata
from rtvc.voice.model import Exemplars, Voice, delta_encode
from rtvc.voice.names import SUFFIX
from rtvc.voice.serialization import read_voice

FILLED_SIZE = 5000  # the exemplars in a filled dictionary, recorded ones included
_CANDIDATE_COUNT = 2  # of bundled voices, the nearest in mean F0
_WARP_SEMITONES = range(-3, 4)
_DONOR_BANDWIDTH_HZ = 10_000  # above this, a donor's envelope is extended at a constant level
_NEIGHBOUR_COUNT = 4
_MAX_FIT_FRAMES = 800
_ORDER, _SELECTION_ORDER = 39, 24
_MEAN_ERROR_WEIGHT = 0.15  # against the error's variance; the mean is mostly the channel's, and is corrected exactly
_KERNEL_WIDTH, _KERNEL_PENALTY = 0.5, 1.0
_UNVOICED_CODE = 255


class _DonorMatch(NamedTuple):
    cost: float
    exemplars: Exemplars
    semitones: float
    errors: Floats  # (frames, bins): the recorded log envelopes minus the donor's prediction


def remove_filled_exemplars(voice: Voice) -> Voice:
    """Return `voice` with only the exemplars that were recorded."""
    rows, recorded_count = np.flatnonzero(voice.exemplars.usable), voice.metadata.exemplar_count
    if not 0 < recorded_count < len(rows):
        return voice
    return dataclasses.replace(voice, exemplars=slice_exemplars(voice.exemplars, slice(rows[recorded_count - 1] + 1)))


def _load_donors(voice: Voice, centroids: Floats, source_offsets: Floats | None) -> Iterator[Exemplars]:
    """Yield the first exemplars of each candidate that has the encoder of `voice`."""
    paths = sorted(MODELS_DIRECTORY.glob(f"*{SUFFIX}"))
    paths.sort(key=lambda path: abs(read_metadata(path).pitch.mean - voice.metadata.pitch.mean))
    for donor in map(read_voice, paths[:_CANDIDATE_COUNT]):
        encoder = donor.features.encoder
        if encoder and encoder.centroids is not None and np.array_equal(encoder.centroids, centroids):
            exemplars = slice_exemplars(donor.exemplars, slice(FILLED_SIZE))
            if source_offsets is not None:
                features = add_cluster_offsets(exemplars.source.astype(np.float32), source_offsets, centroids)
                exemplars = dataclasses.replace(exemplars, source=features.astype(np.float16))
            yield exemplars


def _compute_directions(exemplars: Exemplars) -> Floats:
    """Return the embeddings, scaled to unit length."""
    embeddings = join_signs(exemplars.source.astype(np.float32))
    return np.asarray(embeddings / (np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-6))


def _warp_envelopes(envelopes: Floats, semitones: float, *, bins: int) -> Floats:
    """Return a donor's log envelopes with the formants raised by `semitones`, cropped or extended to `bins`."""
    kept = envelopes[:, : int(_DONOR_BANDWIDTH_HZ / BIN_HZ)]
    warped = np.pad(kept, ((0, 0), (0, max(bins - kept.shape[1], 0))), "edge")
    shift_formants(warped, semitones, np.empty(warped.shape[1], np.float32))
    return warped[:, :bins]


def _match_donor(donor: Exemplars, directions: Floats, envelopes: Floats, analysis: Floats) -> Iterator[_DonorMatch]:
    """Yield a match for each warp. `directions` and `envelopes` are those of recorded frames."""
    similarities = directions @ _compute_directions(donor).T
    neighbour_rows = np.argpartition(similarities, -_NEIGHBOUR_COUNT, axis=1)[:, -_NEIGHBOUR_COUNT:]
    predicted = dequantize_log_magnitudes(donor.codes[neighbour_rows]).mean(axis=1)
    for semitones in map(float, _WARP_SEMITONES):
        errors = envelopes - _warp_envelopes(predicted, semitones, bins=envelopes.shape[1])
        cepstra = errors @ analysis[1 : _SELECTION_ORDER + 1].T
        cost = cepstra.var(axis=0).sum() + _MEAN_ERROR_WEIGHT * np.square(cepstra.mean(axis=0)).sum()
        yield _DonorMatch(float(cost), donor, semitones, errors)


def _predict_errors(directions: Floats, errors: Floats, query_directions: Floats) -> Floats:
    """Kernel ridge regression of zero-mean `errors` on `directions`, with a Gaussian kernel."""
    gram, cross_gram = (np.exp((rows @ directions.T - 1) / _KERNEL_WIDTH) for rows in (directions, query_directions))
    return np.asarray(cross_gram @ np.linalg.solve(gram + _KERNEL_PENALTY * np.eye(len(gram), dtype="f4"), errors))


def _adapt_aperiodicity(donor_codes: Codes, recorded_codes: Codes) -> Codes:
    """Move the voiced frames' mean aperiodicity in each band to that of the recordings."""
    codes, voiced_mask = donor_codes.copy(), donor_codes[:, 0] < _UNVOICED_CODE
    recorded_voiced = recorded_codes[recorded_codes[:, 0] < _UNVOICED_CODE]
    if len(recorded_voiced) and voiced_mask.any():
        offsets = recorded_voiced.mean(axis=0) - codes[voiced_mask].mean(axis=0)
        codes[voiced_mask] = (codes[voiced_mask] + offsets).clip(0, _UNVOICED_CODE - 1)
    return codes


def _select_uncovered_runs(donor: Exemplars, recorded_directions: Floats, *, context: int, budget: int) -> Bools:
    """Return a mask of `budget` exemplars at most, from the runs that are least similar to any recorded frame."""
    rows = np.flatnonzero(donor.usable)
    rows = rows[rows >= context]
    coverage = (_compute_directions(donor)[rows] @ recorded_directions.T).max(axis=1)
    runs = sorted(split_into_runs(rows), key=lambda run: coverage[run].mean())
    mask = np.zeros_like(donor.usable)
    mask[rows[np.concatenate(runs)[:budget]]] = True
    return mask


def fill_dictionary(voice: Voice, *, max_exemplars: int, source_offsets: Floats | None = None) -> Voice:
    """Return `voice` with up to FILLED_SIZE exemplars. `source_offsets` are those of a paired voice's source."""
    recorded, encoder = voice.exemplars, voice.features.encoder
    budget = min(FILLED_SIZE, max_exemplars) - voice.metadata.exemplar_count
    if budget <= 0 or not encoder or encoder.centroids is None:
        return voice
    analysis, synthesis = build_cepstral_basis(bins=voice.bins, sample_rate=voice.sample_rate, order=_ORDER)
    rows, directions = np.flatnonzero(recorded.usable), _compute_directions(recorded)
    fit_rows = rows[:: -(-len(rows) // _MAX_FIT_FRAMES)]
    envelopes = dequantize_log_magnitudes(recorded.codes[fit_rows])
    donors = _load_donors(voice, encoder.centroids, source_offsets)
    matches = (match for donor in donors for match in _match_donor(donor, directions[fit_rows], envelopes, analysis))
    if not (match := min(matches, key=lambda match: match.cost, default=None)):
        return voice

    usable = _select_uncovered_runs(match.exemplars, directions[rows], context=voice.context, budget=budget)
    donor, mean_error = compact_exemplars(match.exemplars, usable, context=voice.context), match.errors.mean(axis=0)
    cepstral_errors = (match.errors - mean_error) @ analysis.T
    adapted = _warp_envelopes(dequantize_log_magnitudes(donor.codes), match.semitones, bins=voice.bins) + mean_error
    adapted += _predict_errors(directions[fit_rows], cepstral_errors, _compute_directions(donor)) @ synthesis
    filled = dataclasses.replace(
        donor,
        delta_codes=delta_encode(quantize_log_magnitudes(adapted)),
        aperiodicity_codes=_adapt_aperiodicity(donor.aperiodicity_codes, recorded.aperiodicity_codes[rows]),
    )
    return dataclasses.replace(voice, exemplars=concatenate_exemplars([recorded, filled]))
