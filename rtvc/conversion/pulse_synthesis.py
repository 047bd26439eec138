"""The pulse-and-noise synthesiser as a pipeline stage."""

import numpy as np

from rtvc.conversion.frame_block import FrameBlock
from rtvc.core.array_types import Floats
from rtvc.dsp.ambience import add_ambience, create_ambience_state
from rtvc.dsp.stage import Stage
from rtvc.vocoder.synthesis import create_synthesis_state, get_synthesis_latency_seconds, synthesise


class PulseSynthesiser(Stage[FrameBlock, Floats]):
    """Renders one hop of samples from each frame's `f0`, `envelopes` and `aperiodicity`."""

    def __init__(self, *, bins: int, sample_rate: int, hop_ms: int) -> None:
        self._bins, self._sample_rate = bins, sample_rate
        self._hop_length = hop_ms * sample_rate // 1000
        self.latency_seconds = get_synthesis_latency_seconds(hop_ms / 1000)
        self.reset()

    def reset(self) -> None:
        self._state = create_synthesis_state(
            bins=self._bins, sample_rate=self._sample_rate, hop_length=self._hop_length
        )

    def process(self, block: FrameBlock) -> Floats:
        samples = np.empty(len(block.f0) * self._hop_length, np.float32)
        synthesise(self._state, block.f0, block.envelopes, block.aperiodicity, samples)
        return samples


class AmbientSynthesiser(PulseSynthesiser):
    """Adds a faint room decay, scaled by the `ambience` parameter."""

    def reset(self) -> None:
        super().reset()
        self._ambience = create_ambience_state(sample_rate=self._sample_rate, hop_length=self._hop_length)

    def process(self, block: FrameBlock) -> Floats:
        samples = super().process(block)
        add_ambience(self._ambience, float(block.parameters.ambience), samples.reshape(-1, self._hop_length))
        return samples
