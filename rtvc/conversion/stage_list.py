"""The order of the stages."""

from typing import NamedTuple

from rtvc.conversion.background_gate import BackgroundGate
from rtvc.conversion.band_extension import BandExtension
from rtvc.conversion.blend_stages import build_voice_stages
from rtvc.conversion.f0_mapper import F0Mapper
from rtvc.conversion.formant_shift import FormantShift
from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.conversion.gating import NoiseGate
from rtvc.conversion.high_notes import HighNoteShaping
from rtvc.conversion.loudness import LoudnessMatch
from rtvc.conversion.prosody_estimation import ProsodyEstimation
from rtvc.conversion.pulse_synthesis import AmbientSynthesiser, PulseSynthesiser
from rtvc.conversion.solver_factory import SolverFactory
from rtvc.conversion.transition_sharpening import TransitionSharpening
from rtvc.conversion.unvoiced_highpass import UnvoicedHighpass
from rtvc.conversion.voicing import VoicingDecision
from rtvc.core.array_types import Floats
from rtvc.dsp.stage import Stage
from rtvc.vocoder.analysis import Analyser, AnalysisFrames
from rtvc.voice.model import Voice


class StageList(NamedTuple):
    """The stages between the two resamplers. A frame stage's label groups it in profiles."""

    analyser: Stage[Floats, AnalysisFrames]  # takes samples at ANALYSIS_RATE
    frame_stages: list[tuple[str, FrameStage]]
    synthesiser: Stage[FrameBlock, Floats]  # returns one hop per frame, at the synthesis rate


def build_stages(voice: Voice, solver_factory: SolverFactory, *, synthesis_rate: int, low_latency: bool) -> StageList:
    hop_ms, hop_seconds = voice.features.hop_ms, voice.features.hop_ms / 1000
    is_plain = voice.metadata.method != "rtvc"  # the papers' methods get none of rtvc's additions to the vocoder
    envelope_stages, f0_effect_stages = build_voice_stages(voice, solver_factory, low_latency=low_latency)
    frame_stages: list[tuple[str, FrameStage]] = [
        *envelope_stages,
        *([] if is_plain else [("mix and residual", TransitionSharpening(bins=voice.bins))]),
        ("gate and prosody", VoicingDecision(hop_seconds=hop_seconds))
        if is_plain
        else ("pitch", ProsodyEstimation(hop_ms=hop_ms, predict_next_frame=low_latency)),
        ("gate and prosody", NoiseGate(hop_ms=hop_ms)),
        ("gate and prosody", BackgroundGate(hop_seconds=hop_seconds)),
        ("gate and prosody", FormantShift()),
        ("gate and prosody", LoudnessMatch(hop_seconds=hop_seconds, exemplar_weight=0.5 if is_plain else 0.8)),
        ("gate and prosody", UnvoicedHighpass(bins=voice.bins)),
        ("gate and prosody", F0Mapper(target=voice.metadata.pitch, source=voice.source_pitch, hop_seconds=hop_seconds)),
        *f0_effect_stages,
        ("gate and prosody", HighNoteShaping()),
    ]
    bins, synthesiser_type = voice.bins, PulseSynthesiser
    if not is_plain:
        extension = BandExtension(mean_envelope=voice.mean_envelope, sample_rate=synthesis_rate)
        frame_stages.append(("mix and residual", extension))
        bins, synthesiser_type = extension.bins, AmbientSynthesiser
    return StageList(
        Analyser(hop_ms=hop_ms, lookahead_ms=voice.features.lookahead_ms),
        frame_stages,
        synthesiser_type(bins=bins, sample_rate=synthesis_rate, hop_ms=hop_ms),
    )
