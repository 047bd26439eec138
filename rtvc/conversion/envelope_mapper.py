"""Equation 17: from the solver's activations to the target's envelopes and aperiodicity."""

import numpy as np

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.core.array_types import Floats
from rtvc.dsp.frame_stacking import FrameStacker
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import zeros
from rtvc.exemplar.dictionary import get_successor_rows
from rtvc.exemplar.linear_map import compute_feature_residuals
from rtvc.exemplar.mixing import build_spectrum_table, mix_aperiodicity, mix_spectra
from rtvc.exemplar.solver import Activations
from rtvc.features.spec import SOURCE_BINS
from rtvc.vocoder.aperiodicity import BAND_COUNT
from rtvc.voice.model import RESIDUAL_FRAMES, Voice, delta_decode

_PREDICTION_ADVANCE_SECONDS = 0.006  # measured: the predicted spectrum gains 6 ms, and the level 7 ms
# A steady residual is mostly the source speaker's timbre, and a changing one is mostly phonetic.
_STEADY_RESIDUAL_REJECTION, _STEADY_RESIDUAL_RATE = np.float32(0.7), np.float32(0.1)
# Non-stationarity within the analysis window inflates the measured aperiodicity. A larger exponent loses speaker
# similarity, and a smaller one MOS.
_APERIODICITY_EXPONENT = 1.4
_SHARPENING_GAIN = 1.7  # on the fitted map, which measures best for speaker similarity and MOS when overdriven


@kernel
def _reject_steady_residuals(mean: Floats, residuals: Floats) -> None:
    for residual in residuals:
        for i in range(len(mean)):
            mean[i] += _STEADY_RESIDUAL_RATE * (residual[i] - mean[i])
            residual[i] -= _STEADY_RESIDUAL_REJECTION * mean[i]


class ExemplarMix(FrameStage):
    """Equation 10: sets `envelopes`, `aperiodicity` and `voiced_fractions` to the activations' mix of the targets.

    With `predict_next_frame`, each activation weights its exemplar's successor.
    """

    def __init__(self, voice: Voice, *, predict_next_frame: bool = False) -> None:
        self._voice, self._bins, self._predict_next_frame = voice, voice.bins, predict_next_frame
        self._spectra = build_spectrum_table(voice.exemplars.codes, compression=voice.compression)
        self._aperiodicity_exponent = _APERIODICITY_EXPONENT if voice.metadata.method == "rtvc" else 2
        self.latency_seconds = -_PREDICTION_ADVANCE_SECONDS if predict_next_frame else 0.0

    def _select_target_activations(self, activations: Activations) -> Activations:
        if not self._predict_next_frame:
            return activations
        return Activations(get_successor_rows(self._voice.dictionary, activations.rows), *activations[1:])

    def mix_envelopes(self, activations: Activations) -> Floats:
        """Return (frames, bins) log magnitudes, at the level of the training recordings."""
        envelopes = np.empty((len(activations.rows), self._bins), np.float32)
        mix_spectra(self._spectra, self._select_target_activations(activations), envelopes)
        return envelopes

    def process(self, block: FrameBlock) -> FrameBlock:
        activations, frame_count = self._select_target_activations(block.activations), len(block.windows)
        aperiodicity = np.empty((frame_count, BAND_COUNT), np.float32)
        block.envelopes, block.voiced_fractions = (
            self.mix_envelopes(block.activations),
            np.empty(frame_count, np.float32),
        )
        mix_aperiodicity(self._voice.exemplars.aperiodicity_codes, activations, aperiodicity, block.voiced_fractions)
        block.aperiodicity = aperiodicity**self._aperiodicity_exponent
        return block


class EnvelopeCorrection(FrameStage):
    """Adds the residual map, the content regression and the sharpening to `envelopes`, where the voice has them."""

    def __init__(self, voice: Voice, *, predict_next_frame: bool = False) -> None:
        self._voice, self._regression_map = voice, None
        self._residual_map = (predict_next_frame and voice.next_residual) or voice.residual
        if regression := voice.content_regression:
            self._regression_map = (
                regression.next_frame_correction if predict_next_frame else regression.envelope_correction
            )
        if (delta_codes := voice.exemplars.source_delta_codes) is not None:
            self._source_spectra = build_spectrum_table(delta_decode(delta_codes), compression=voice.compression)
        self._residual_stacker = FrameStacker(length=RESIDUAL_FRAMES, width=SOURCE_BINS)
        self._residual_mean = zeros(voice.dictionary.window_size)

    def reset(self) -> None:
        self._residual_stacker.reset()
        self._residual_mean[:] = 0

    def compute_feature_residuals(self, windows: Floats, activations: Activations) -> Floats:
        """Return the input of rtvc's own residual map: the log ratio of the features to their reconstruction."""
        assert self._voice.residual_floors is not None
        residuals = np.empty_like(windows)
        compute_feature_residuals(windows, activations.reconstructions, self._voice.residual_floors, residuals)
        return residuals

    def compute_spectral_residuals(self, source_envelopes: Floats, activations: Activations) -> Floats:
        """Return the input of the papers' residual map: equation 14, mean-removed and stacked over recent frames."""
        reconstructions = np.empty_like(source_envelopes)
        mix_spectra(self._source_spectra, activations, reconstructions)
        residuals = source_envelopes - reconstructions
        residuals -= residuals.mean(axis=1, keepdims=True)  # the mix is normalised, so its level is arbitrary
        return self._residual_stacker.process(residuals)

    def process(self, block: FrameBlock) -> FrameBlock:
        voice, envelopes, raw_mix = self._voice, block.envelopes, block.envelopes.copy()
        if self._residual_map:
            if voice.residual_floors is not None:
                residuals = self.compute_feature_residuals(block.windows, block.activations)
                if voice.features.encoder:
                    _reject_steady_residuals(self._residual_mean, residuals)
            else:
                residuals = self.compute_spectral_residuals(block.source_envelopes, block.activations)
            self._residual_map.add_to(envelopes, residuals)
        if self._regression_map:
            self._regression_map.add_to(envelopes, np.concatenate([envelopes, block.content_features], axis=1))
        if voice.sharpening and block.parameters.sharpen:
            # Only the raw mix's contrast is the target's. The corrections' is partly the source speaker's.
            voice.sharpening.add_to(envelopes, raw_mix, _SHARPENING_GAIN * block.parameters.sharpen)
        return block
