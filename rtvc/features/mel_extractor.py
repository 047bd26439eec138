"""Equation 12: compressed mel-band features of the spectral envelope."""

import math

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.jit import kernel
from rtvc.dsp.mel import FilterBank, apply_filters, build_filter_bank, compute_mel_edges_hz
from rtvc.dsp.stage import Stage
from rtvc.dsp.vector_ops import zeros
from rtvc.features.channel_normalization import create_channel_state, remove_channel
from rtvc.features.spec import SOURCE_BINS, MelBands
from rtvc.vocoder.analysis import AnalysisFrames, EnvelopeExtractor


@kernel
def _compress_and_filter(out: Floats, envelopes: Floats, bank: FilterBank, compression: float, scratch: Floats) -> None:
    for frame in range(len(out)):
        for k in range(len(scratch)):
            scratch[k] = math.exp(np.float32(compression) * envelopes[frame, k])
        apply_filters(out[frame], bank, scratch)


class MelExtractor(Stage[AnalysisFrames, Floats]):
    def __init__(self, mel: MelBands, *, hop_ms: int, lookahead_ms: int) -> None:
        self._mel, self._hop_ms, self._scratch = mel, hop_ms, zeros(SOURCE_BINS)
        self._envelope_extractor = EnvelopeExtractor(hop_ms=hop_ms, lookahead_ms=lookahead_ms, delay_ms=mel.delay_ms)
        if mel.bands:
            edges_hz = compute_mel_edges_hz(mel.bands, low_hz=mel.low_hz, high_hz=mel.high_hz)
            self._filters = build_filter_bank(edges_hz, bins=SOURCE_BINS, sample_rate=ANALYSIS_RATE)
        else:
            bins = np.arange(SOURCE_BINS)
            self._filters = FilterBank(np.eye(SOURCE_BINS, dtype=np.float32), bins, bins + 1)
        self.reset()

    def reset(self) -> None:
        self._envelope_extractor.reset()
        self._channel = create_channel_state(self._mel.channel, hop_ms=self._hop_ms) if self._mel.channel else None

    def process(self, frames: AnalysisFrames) -> Floats:
        envelopes, features = self._envelope_extractor.process(frames), zeros(len(frames.f0), self._mel.width)
        _compress_and_filter(features, envelopes, self._filters, float(self._mel.compression), self._scratch)
        if self._channel:
            remove_channel(self._channel, frames.f0, features)
        return features
