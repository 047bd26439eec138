"""The frames that pass between the stages of a pipeline."""

from typing import TYPE_CHECKING

from rtvc.core.array_types import Bools, Doubles, Floats
from rtvc.dsp.stage import Stage

if TYPE_CHECKING:
    from rtvc.exemplar.solver import Activations
    from rtvc.settings.schema import ConversionParameters
    from rtvc.vocoder.analysis import AnalysisFrames


class FrameBlock:
    """One or more consecutive frames. Each stage reads some attributes and sets or modifies others."""

    def __init__(self, analysis: "AnalysisFrames", parameters: "ConversionParameters", compute_fraction: float) -> None:
        self.analysis, self.parameters, self.compute_fraction = analysis, parameters, compute_fraction

    windows: Floats  # (frames, context * width): the solver's observations
    source_envelopes: Floats  # (frames, SOURCE_BINS): log magnitudes, for a voice with the papers' residual
    content_features: Floats  # (frames, 2 * encoder width), for a voice with a content regression
    parent_blocks: list["FrameBlock"]  # for a blend: each parent's own
    blend_weights: Doubles  # (frames, parents)
    activations: "Activations"
    envelopes: Floats  # (frames, bins): the output's log magnitudes
    aperiodicity: Floats  # (frames, BAND_COUNT)
    voiced_fractions: Floats  # (frames,): the fraction of the activation on voiced exemplars
    f0: Floats  # (frames,): the output's F0 in Hz; 0 is unvoiced
    speech_powers: Floats  # (frames,): of the input, without its background where that is estimated
    gate_gains: Floats  # (frames,): linear
    noise_mask: Bools  # (frames,): at the noise floor
    bass_mask: Bools  # (frames,): above the noise floor, with more low-frequency power than a whisper has
    background_mask: Bools  # (frames,): far below the user's level
    speaker_change_mask: Bools  # (frames,): the level shows that another speaker has become the user


FrameStage = Stage[FrameBlock, FrameBlock]
