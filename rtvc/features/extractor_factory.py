"""Selects the feature extractor for a specification. Training and conversion use the same one."""

from typing import cast

from rtvc.core.array_types import Floats
from rtvc.dsp.stage import Stage
from rtvc.features.content_extractor import ContentExtractor
from rtvc.features.mel_extractor import MelExtractor
from rtvc.features.spec import FeatureSpec, MelBands
from rtvc.vocoder.analysis import AnalysisFrames


def create_feature_extractor(spec: FeatureSpec) -> Stage[AnalysisFrames, Floats]:
    """The stage returns non-negative (frames, spec.width) features."""
    if spec.encoder:
        return ContentExtractor(spec.encoder)
    return MelExtractor(cast(MelBands, spec.mel), hop_ms=spec.hop_ms, lookahead_ms=spec.lookahead_ms)
