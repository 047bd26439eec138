"""Frames for a paired voice: two speakers' readings of the same sentences, on the source's timeline."""

import dataclasses
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Bools, Floats
from rtvc.dsp.dtw import get_aligned_indices
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.mel import build_cepstral_basis
from rtvc.exemplar.quantization import quantize_log_magnitudes
from rtvc.features.channel_normalization import create_channel_state, remove_channel
from rtvc.features.content_extractor import ContentExtractor, join_signs
from rtvc.features.extractor_factory import create_feature_extractor
from rtvc.features.spec import SOURCE_BINS, FeatureSpec
from rtvc.nn.encoder import Encoder
from rtvc.training.alignment import align_utterances
from rtvc.training.target_analysis import analyse_target, normalize_and_pad
from rtvc.training.utterance import UtteranceFrames, analyse_source, create_utterance_frames
from rtvc.vocoder.analysis import VocoderParameters

_CONTENT_WEIGHT = 0.15  # in the alignment features
_ENCODER_HOP_MS = 10


class AnalysedUtterance(NamedTuple):
    """One speaker's recording of a sentence."""

    features: Floats  # before channel normalisation
    f0: Floats  # from the causal tracker
    parameters: VocoderParameters
    speech_mask: Bools
    span: slice  # from the first speech frame to the last
    alignment_features: Floats  # (frames in the span, dimensions)


type UtterancePair = tuple[AnalysedUtterance, AnalysedUtterance]  # source, target


def analyse_utterance(
    samples: Floats, sample_rate: int, spec: FeatureSpec, encoder: Encoder
) -> AnalysedUtterance | None:
    """Return None if the recording has no speech. If `spec` has an encoder, it must be `encoder`."""
    samples = normalize_and_pad(samples, sample_rate)
    parameters, speech_mask = analyse_target(samples, sample_rate, hop_ms=spec.hop_ms, lookahead_ms=spec.lookahead_ms)
    if not speech_mask.any():
        return None
    frames = encoder_frames = analyse_source(samples, sample_rate, spec)
    if spec.hop_ms != _ENCODER_HOP_MS:
        encoder_frames = analyse_source(samples, sample_rate, dataclasses.replace(spec, hop_ms=_ENCODER_HOP_MS))
    span = slice(speech_mask.argmax(), len(speech_mask) - speech_mask[::-1].argmax())
    floored = np.logaddexp(parameters.envelopes[span, :SOURCE_BINS], np.float32(-8))  # masks the noise floors
    cepstra = floored @ build_cepstral_basis(bins=SOURCE_BINS, sample_rate=ANALYSIS_RATE, order=20)[0].T
    cepstra[:, 0] *= 0.5
    content = ContentExtractor(encoder).process(encoder_frames)
    content = content[
        (((np.arange(len(speech_mask)) + 1) * spec.hop_ms - 1) // _ENCODER_HOP_MS).clip(0, len(content) - 1)
    ]
    alignment_features = np.hstack([cepstra, _CONTENT_WEIGHT * join_signs(content[span])])
    alignment_features -= alignment_features.mean(axis=0)
    features = content
    if spec.mel:
        raw_spec = dataclasses.replace(spec, mel=dataclasses.replace(spec.mel, channel=None))
        features = create_feature_extractor(raw_spec).process(frames)
    return AnalysedUtterance(features, frames.f0, parameters, speech_mask, span, alignment_features)


def align_utterance_pairs(pairs: list[UtterancePair], spec: FeatureSpec) -> list[UtteranceFrames]:
    paths = align_utterances(
        [source.alignment_features for source, _ in pairs], [target.alignment_features for _, target in pairs]
    )
    utterances = []
    for (source, target), path in zip(pairs, paths, strict=True):
        features, target_indices = source.features.copy(), np.zeros(len(source.f0), np.int64)
        if spec.mel and spec.mel.channel:
            remove_channel(create_channel_state(spec.mel.channel, hop_ms=spec.hop_ms), source.f0, features)
        target_indices[source.span] = get_aligned_indices(path) + target.span.start
        warped_target = VocoderParameters(*(array[target_indices] for array in target.parameters))
        utterance = create_utterance_frames(features, source.f0, warped_target, source.speech_mask)
        source_codes = quantize_log_magnitudes(source.parameters.envelopes[:, :SOURCE_BINS])
        utterances.append(utterance._replace(source_codes=source_codes))
    return utterances
