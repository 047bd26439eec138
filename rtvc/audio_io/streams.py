"""Opens callback streams of interleaved float32 samples, on PortAudio or on the sound server.

A callback takes (buffer, frame_count, times, status), or both buffers if duplex. A true `status` is an xrun.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from rtvc.audio_io.devices import PULSEAUDIO, WASAPI, Device, load_portaudio
from rtvc.audio_io.pulse_stream import PulseStream
from rtvc.core.errors import RtvcError

_WASAPI_SHARED_PERIOD_SECONDS = 0.01


class AudioStream(Protocol):
    @property
    def active(self) -> bool: ...

    @property
    def latency(self) -> Any:
        """In seconds; a pair for a duplex stream."""

    def start(self) -> None: ...

    def close(self) -> None: ...


def has_common_clock(source: Device, sink: Device) -> bool:
    """Return whether one duplex stream can serve both devices without drift."""
    if source.api != sink.api or source.sample_rate != sink.sample_rate:
        return False
    is_one_card = source.index == sink.index and (source.api in ("Core Audio", "ASIO") or "(hw:" in source.name)
    return is_one_card or source.api.startswith("JACK")


def _get_portaudio_options(device: Device, buffer_ms: float | None, exclusive: bool) -> dict[str, Any]:
    """Return the buffering arguments.

    On WASAPI, PortAudio replaces a block size of 0 by the default period. It then asks for the block plus the latency
    in exclusive mode, and for the block plus the larger of the two in shared mode (pa_win_wasapi.c, CreateAudioClient).
    """
    options = {
        "samplerate": device.sample_rate,
        "dtype": "float32",
        "latency": buffer_ms / 1000 if buffer_ms else "low",
    }
    if device.api == WASAPI and exclusive:
        block_frames = round((buffer_ms / 1000 if buffer_ms else device.low_latency_seconds) * device.sample_rate)
        settings = load_portaudio().WasapiSettings(exclusive=True)
        return options | {"blocksize": block_frames, "latency": 0.0, "extra_settings": settings}
    if device.api == WASAPI and buffer_ms:
        return options | {"blocksize": round(min(buffer_ms / 1000, _WASAPI_SHARED_PERIOD_SECONDS) * device.sample_rate)}
    return options


@contextlib.contextmanager
def _translate_portaudio_errors(device: Device) -> Iterator[Any]:
    library = load_portaudio()
    try:
        yield library
    except library.PortAudioError as error:
        cause = str(error.args[0]).split(": ", 1)[-1]
        raise RtvcError(f"cannot open '{device.name}' ({cause}). Close what is using it, or choose another.") from None


def _start_or_close(stream: AudioStream) -> AudioStream:
    try:
        stream.start()
    except BaseException:
        stream.close()
        raise
    return stream


def start_stream(
    device: Device, channels: int, callback: Callable[..., None], *, buffer_ms: float | None, exclusive: bool = False
) -> AudioStream:
    if device.api == PULSEAUDIO:
        return _start_or_close(PulseStream(device, channels, callback, buffer_ms))
    with _translate_portaudio_errors(device) as library:
        stream_class = library.RawInputStream if device.direction == "input" else library.RawOutputStream
        options = _get_portaudio_options(device, buffer_ms, exclusive)
        return _start_or_close(stream_class(device=device.index, channels=channels, callback=callback, **options))


def start_duplex_stream(
    source: Device, sink: Device, channels: tuple[int, int], callback: Callable[..., None], *, buffer_ms: float | None
) -> AudioStream:
    """Start one stream on two devices for which `has_common_clock` holds."""
    with _translate_portaudio_errors(source) as library:
        options = _get_portaudio_options(source, buffer_ms, exclusive=False)
        indices = source.index, sink.index
        return _start_or_close(library.RawStream(device=indices, channels=channels, callback=callback, **options))
