"""Builds a voice from the frames of its utterances."""

import dataclasses
from typing import Any

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.training.dictionary_filling import fill_dictionary
from rtvc.training.pruning import prune_exemplars, select_random_subset
from rtvc.training.recipes import Recipe
from rtvc.training.residual_fit import average_residual_maps, fit_corrections, fit_spectral_residual
from rtvc.training.speaker_normalization import estimate_speaker_offsets, remove_speaker_offsets
from rtvc.training.utterance import UtteranceFrames, count_speech_seconds
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.metadata import VoiceMetadata
from rtvc.voice.model import Exemplars, Voice, delta_encode

_CONTENT_QUANTIZATION_STEP = 1 / 16  # well below the encoder's error; rounded values deflate better
_MAX_F0_DEVIATION_OCTAVES = 0.8  # from the median; excludes creak and octave errors


def _compute_f0_statistics(f0: Floats, base: LogF0Statistics | None, *, hop_ms: int) -> LogF0Statistics:
    """Return the statistics of the voiced frames, pooled with `base`."""
    octaves = np.log2(f0[f0 > 0], dtype=np.float64)
    octaves = octaves[np.abs(octaves - np.percentile(octaves, 50, method="nearest")) < _MAX_F0_DEVIATION_OCTAVES]
    new = LogF0Statistics(float(octaves.mean()), float(octaves.std()), len(octaves) * hop_ms / 1000)
    means, deviations, seconds = np.array([dataclasses.astuple(part) for part in (new, base) if part]).T
    mean = np.average(means, weights=seconds)
    deviation = np.sqrt(np.average(deviations**2 + (means - mean) ** 2, weights=seconds))
    return LogF0Statistics(float(mean), float(deviation), float(seconds.sum()))


def _concatenate_exemplars(utterances: list[UtteranceFrames], recipe: Recipe, base: Voice | None) -> Exemplars:
    def get_arrays(utterance: UtteranceFrames) -> list[Any]:
        features, mask = utterance.features, utterance.speech_mask
        if recipe.features.encoder:
            features = np.asarray(np.rint(features / _CONTENT_QUANTIZATION_STEP) * _CONTENT_QUANTIZATION_STEP)
        source = np.abs(features).clip(0, 1e4).astype(np.float16)
        usable = mask & (np.arange(len(mask)) >= max(recipe.context - 1, 1))
        arrays = [source, delta_encode(utterance.codes), utterance.aperiodicity_codes, usable]
        if recipe.residual == "spectra" and utterance.source_codes is not None:
            arrays.append(delta_encode(utterance.source_codes))
        return arrays

    parts = list(map(get_arrays, utterances))
    if exemplars := base and base.exemplars:
        parts.insert(0, [exemplars.source, exemplars.delta_codes, exemplars.aperiodicity_codes, exemplars.usable])
    return Exemplars(*map(np.concatenate, zip(*parts, strict=True)))


def build_voice(
    utterances: list[UtteranceFrames],
    recipe: Recipe,
    *,
    aligned: list[UtteranceFrames] | None = None,
    about: str = "",
    base: Voice | None = None,
) -> Voice:
    """Return a paired voice if there are `aligned` frames, which join the source's features to the target's envelopes.

    `utterances` are the target's own frames, and become the exemplars. Mel features depend on the speaker, so
    such a voice has none, and its exemplars are `aligned`. `base`, a voice of the same recipe with
    no filled exemplars, contributes its exemplars and F0 statistics.
    """
    aligned, hop_ms, source_offsets = aligned or [], recipe.features.hop_ms, None
    speech_seconds = count_speech_seconds(aligned or utterances, hop_ms=hop_ms)
    target_f0 = np.concatenate([utterance.target_f0[utterance.speech_mask] for utterance in utterances or aligned])
    if (encoder := recipe.features.encoder) and encoder.centroids is not None:
        source_offsets = estimate_speaker_offsets(aligned, encoder.centroids) if aligned else None
        utterances = remove_speaker_offsets(utterances, encoder.centroids, source_offsets=source_offsets)
    is_aligned_dictionary = not utterances
    utterances = utterances or aligned
    exemplars = _concatenate_exemplars(utterances, recipe, base)
    development_rows = np.flatnonzero(exemplars.usable)
    if recipe.residual == "spectra" and len(utterances) > 1:
        split_row = sum(len(utterance.speech_mask) for utterance in utterances[: (len(utterances) + 1) // 2])
        development_rows, exemplars.usable[split_row:] = development_rows[development_rows >= split_row], False
    if recipe.random_subset:
        exemplars = select_random_subset(exemplars, budget=recipe.max_exemplars, seed=recipe.seed)
    else:
        exemplars = prune_exemplars(exemplars, context=recipe.context, budget=recipe.max_exemplars)
    metadata = VoiceMetadata(
        kind="paired" if aligned else "any-speaker",
        method=recipe.method,
        sample_rate=recipe.sample_rate,
        speech_seconds=speech_seconds + (base.metadata.speech_seconds if base else 0),
        exemplar_count=int(exemplars.usable.sum()),
        pitch=_compute_f0_statistics(target_f0, base.metadata.pitch if base else None, hop_ms=hop_ms),
        about=about,
    )
    source_pitch = None
    if aligned:
        source_f0 = np.concatenate([utterance.source_f0[utterance.speech_mask] for utterance in aligned])
        source_pitch = _compute_f0_statistics(source_f0, base.source_pitch if base else None, hop_ms=hop_ms)
    voice = Voice(metadata, recipe.features, recipe.context, recipe.compression, recipe.solver, exemplars, source_pitch)
    if recipe.residual == "spectra":
        return fit_spectral_residual(voice, development_rows)
    if not recipe.residual:
        return voice
    if not recipe.random_subset:
        voice = fill_dictionary(voice, max_exemplars=recipe.max_exemplars, source_offsets=source_offsets)
    if is_aligned_dictionary:
        return dataclasses.replace(fit_corrections(voice), content_regression=base.content_regression if base else None)
    voice = fit_corrections(voice, aligned)
    return average_residual_maps(base, voice) if base and aligned else voice
