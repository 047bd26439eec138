"""The converter with the controls that need a crossfade: voice switching, mute and bypass."""

import numpy as np

from rtvc.conversion.converter import Converter
from rtvc.core.array_types import Floats
from rtvc.dsp.limiter import Limiter
from rtvc.dsp.vector_ops import zeros
from rtvc.settings.schema import ConversionParameters
from rtvc.voice.blend import BlendedVoice
from rtvc.voice.model import Voice

_FADE_SECONDS = 0.015
_WARM_UP_SECONDS = 0.04  # of past input that a new converter processes before it is faded in
_RESAMPLER_JITTER_LENGTH = 2  # samples by which the output of a hop can vary


def _get_hop_length(converter: Converter) -> float:
    return converter.sample_rate * converter.voice.features.hop_ms / 1000


class _Crossfader:
    def __init__(self, sample_rate: int, weight: float) -> None:
        self._step, self.weight = 1 / (_FADE_SECONDS * sample_rate), weight

    def mix(self, disabled_samples: Floats, enabled_samples: Floats, *, enabled: bool) -> Floats:
        if self.weight == enabled or not len(enabled_samples):
            return enabled_samples if enabled else disabled_samples
        step = self._step if enabled else -self._step
        weights = self.weight + step * np.arange(1, len(enabled_samples) + 1, dtype=np.float32)
        self.weight = min(float(weights[-1]), 1.0) if enabled else max(float(weights[-1]), 0.0)
        mixed: Floats = disabled_samples + (enabled_samples - disabled_samples) * weights.clip(0, 1)
        return mixed


class _ConverterStream:
    """Returns as many samples as it takes, in multiples of `block_length`.

    If that is a whole number of hops, the frames are aligned to end with the blocks. No input then waits in the
    converter for its frame, which shortens the latency by `advance_length`.
    """

    def __init__(self, converter: Converter, block_length: int) -> None:
        self.converter, self._pending, self.advance_length = converter, zeros(0), 0
        if not block_length % (hop_length := _get_hop_length(converter)):
            buffered_count = len(converter.process_eagerly(zeros(0)))
            completed_count = len(converter.process_eagerly(zeros(buffered_count)))
            self._pending = zeros(0 if completed_count == hop_length else _RESAMPLER_JITTER_LENGTH)
            self.advance_length = completed_count - len(self._pending)

    def process(self, block: Floats) -> Floats:
        samples = self.converter.process_eagerly(block)
        if len(self._pending):
            samples = np.concatenate([self._pending, samples])
        self._pending = samples[len(block) :]
        return samples[: len(block)]


class Processor:
    """A `BlockProcessor`. Any thread may set its public attributes and call `switch_converter`.

    With `aligned` its `block_length` is the converter's hop, if that is a whole number of samples, and otherwise 1.
    """

    def __init__(
        self, converter: Converter, *, muted: bool = False, bypassed: bool = False, aligned: bool = False
    ) -> None:
        self.parameters: ConversionParameters = converter.parameters
        self.muted, self.bypassed, self.pitch_reset_requested, self.compute_fraction = muted, bypassed, False, 1.0
        hop_length = _get_hop_length(converter)
        self.block_length = int(hop_length) if aligned and hop_length.is_integer() else 1
        self._current = self._requested = _ConverterStream(converter, self.block_length)
        self._incoming: _ConverterStream | None = None
        self._recent_input = zeros(round(_WARM_UP_SECONDS * converter.sample_rate))
        self.advance_length = self._current.advance_length
        self._mute_fader = _Crossfader(converter.sample_rate, muted)
        self._bypass_fader = _Crossfader(converter.sample_rate, bypassed)
        self._switch_fader = _Crossfader(converter.sample_rate, 0)
        self._limiter = Limiter(converter.sample_rate)
        self._limiter.process(np.zeros(1, np.float32))  # loads the kernel before the first bypass

    @property
    def converter(self) -> Converter:
        return self._current.converter

    def switch_converter(self, converter: Converter) -> None:
        self._requested = _ConverterStream(converter, self.block_length)

    def adopt_blend_weights(self, voice: Voice) -> bool:
        """If `voice` blends the same parents as the latest converter, move to its weights and return True."""
        converter = self._requested.converter
        if not isinstance(voice, BlendedVoice) or voice.parents != converter.voice.parents:
            return False
        converter.set_blend_weights(voice.weights)
        return True

    def process(self, block: Floats) -> Floats:
        if self.pitch_reset_requested:
            self.pitch_reset_requested = False
            self.converter.relearn_pitch()
        output = self._convert(self._current, block)
        if self._incoming or self._requested is not self._current:
            output = self._crossfade_converters(output, block)
        self._recent_input = np.concatenate([self._recent_input, block])[len(block) :]
        if (bypassed := self.bypassed) or self._bypass_fader.weight:
            output = self._limiter.process(self._bypass_fader.mix(output, block.copy(), enabled=bypassed))
        if self.muted or self._mute_fader.weight:
            output = self._mute_fader.mix(output, np.zeros_like(output), enabled=self.muted)
        return output

    def _convert(self, stream: _ConverterStream, block: Floats) -> Floats:
        stream.converter.parameters, stream.converter.compute_fraction = self.parameters, self.compute_fraction
        return stream.process(block)

    def _crossfade_converters(self, output: Floats, block: Floats) -> Floats:
        if not self._incoming:
            self._incoming, self._switch_fader.weight = self._requested, 0
            self._incoming.converter.copy_adaptive_state(self.converter)
            block = np.concatenate([self._recent_input, block])
        incoming_output = self._convert(self._incoming, block)[len(block) - len(output) :]
        output = self._switch_fader.mix(output, incoming_output, enabled=True)
        if self._switch_fader.weight == 1:
            self._current, self._incoming = self._incoming, None
            self.advance_length = self._current.advance_length
        return output
