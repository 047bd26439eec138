"""One client's conversion state: PCM bytes in, as many PCM bytes out."""

import threading
from typing import Any

import numpy as np

from rtvc.conversion.converter import Converter
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.engine.processor import Processor
from rtvc.server.options import StreamOptions
from rtvc.server.voice_cache import VoiceCache

BLOCKING_METHODS = frozenset({"start", "switch_voice"})  # of PcmStream: they may load a voice
_SAMPLE_TYPES: dict[str, np.dtype[Any]] = {"s16le": np.dtype("<i2"), "f32le": np.dtype("<f4")}
_INT16_FULL_SCALE = np.float32(2**15)
_SLICE_SECONDS = 0.04  # of audio in one job, so that streams take turns however long their messages are


def split_pcm(pcm: bytes, options: StreamOptions) -> list[bytes]:
    """Divide a message into at least one slice for `PcmStream.convert_pcm`."""
    assert options.sample_rate and options.format
    if len(pcm) % (sample_size := _SAMPLE_TYPES[options.format].itemsize):
        raise RtvcError(f"a message has {len(pcm)} bytes, but must hold whole samples of {sample_size} bytes.")
    slice_size = round(_SLICE_SECONDS * options.sample_rate) * sample_size
    return [pcm[start : start + slice_size] for start in range(0, len(pcm) or 1, slice_size)]


class PcmStream:
    """Call `start` first. Another thread may be in `switch_voice` during any other call."""

    def __init__(self, voices: VoiceCache) -> None:
        self._voices, self._parameter_lock = voices, threading.Lock()

    def start(self, options: StreamOptions) -> None:
        if not options.sample_rate or not options.format:
            raise RtvcError("'sample_rate' and 'format' are required, as in ?sample_rate=48000&format=s16le.")
        self._options, self._sample_rate, self._sample_type = (
            options,
            options.sample_rate,
            _SAMPLE_TYPES[options.format],
        )
        self._voice_name, converter = self._load_voice(options.voice)
        self._processor, self._latency_samples = Processor(converter), converter.latency_samples
        self._last_sample = bytes(self._sample_type.itemsize)

    def _load_voice(self, name: str) -> tuple[str, Converter]:
        name, factory = self._voices.load_factory(name)
        if not factory.is_real_time:
            raise RtvcError(f"the voice '{name}' is slower than real time on this server. Use it for whole files.")
        return name, Converter(
            factory.voice, self._sample_rate, solver=factory, **self._options.get_converter_options()
        )

    def switch_voice(self, name: str, changes: dict[str, Any]) -> None:
        """Crossfade during the samples that follow, or move a blend of the same parents to its weights."""
        self._voice_name, converter = self._load_voice(name)
        if not self._processor.adopt_blend_weights(converter.voice):
            self._latency_samples = converter.latency_samples
            self._processor.switch_converter(converter)
        self.adjust_parameters(changes)

    def adjust_parameters(self, changes: dict[str, Any]) -> None:
        with self._parameter_lock:
            self._processor.parameters = self._processor.parameters.replace_validated(changes)

    def get_settings(self) -> dict[str, Any]:
        return {
            "voice": self._voice_name,
            "sample_rate": self._sample_rate,
            "format": self._options.format,
            "latency": self._options.latency,
            "latency_samples": self._latency_samples,
            **self._processor.parameters.get_conversion_parameters(),
        }

    def create_flush_pcm(self) -> bytes:
        """Return the input that pushes out the delayed samples. It holds the last sample, as `Converter.flush` does."""
        return self._last_sample * self._latency_samples

    def convert_pcm(self, pcm: bytes) -> bytes:
        if not pcm:
            return pcm
        self._last_sample = pcm[-self._sample_type.itemsize :]
        samples: Floats = np.frombuffer(pcm, self._sample_type).astype(np.float32)
        if is_integer := self._sample_type.kind == "i":
            samples /= _INT16_FULL_SCALE
        output = self._processor.process(samples)
        if is_integer:
            output = np.minimum(np.rint(output * _INT16_FULL_SCALE), _INT16_FULL_SCALE - 1)  # the limiter bounds it
        return output.astype(self._sample_type).tobytes()
