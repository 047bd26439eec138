"""The frames of a training utterance: source features paired with target vocoder parameters."""

from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Bools, Floats
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.resampling import resample
from rtvc.exemplar.quantization import Codes, quantize_log_magnitudes
from rtvc.features.extractor_factory import create_feature_extractor
from rtvc.features.spec import FeatureSpec
from rtvc.training.target_analysis import analyse_target, normalize_and_pad
from rtvc.vocoder.analysis import Analyser, AnalysisFrames, VocoderParameters


class UtteranceFrames(NamedTuple):
    """The frames of one recording, or of a pair on the source's timeline."""

    features: Floats  # (frames, width)
    codes: Codes  # (frames, bins): the target's log envelopes
    aperiodicity_codes: Codes  # (frames, BAND_COUNT)
    speech_mask: Bools
    source_f0: Floats
    target_f0: Floats
    source_codes: Codes | None = None  # (frames, SOURCE_BINS): a paired source's log envelopes


def count_speech_seconds(utterances: list[UtteranceFrames], *, hop_ms: int) -> float:
    return sum(int(utterance.speech_mask.sum()) for utterance in utterances) * hop_ms / 1000


def analyse_source(samples: Floats, sample_rate: int, spec: FeatureSpec) -> AnalysisFrames:
    """Analyse a recording causally, as conversion does."""
    analysis_samples = resample(samples, from_rate=sample_rate, to_rate=ANALYSIS_RATE)
    return Analyser(hop_ms=spec.hop_ms, lookahead_ms=spec.lookahead_ms).process(analysis_samples)


def create_utterance_frames(
    features: Floats, source_f0: Floats, target: VocoderParameters, speech_mask: Bools
) -> UtteranceFrames:
    codes, aperiodicity_codes = (
        quantize_log_magnitudes(target.envelopes),
        np.rint(target.aperiodicity * 255).astype(np.uint8),
    )
    return UtteranceFrames(features, codes, aperiodicity_codes, speech_mask, source_f0, target.f0)


def analyse_target_utterance(samples: Floats, sample_rate: int, spec: FeatureSpec) -> UtteranceFrames:
    """Analyse a recording for an any-speaker voice, in which the target is its own source."""
    samples = normalize_and_pad(samples, sample_rate)
    frames = analyse_source(samples, sample_rate, spec)
    target, speech_mask = analyse_target(samples, sample_rate, hop_ms=spec.hop_ms, lookahead_ms=spec.lookahead_ms)
    return create_utterance_frames(create_feature_extractor(spec).process(frames), frames.f0, target, speech_mask)
