"""Encoding mono audio to files and streams."""

import contextlib
import io
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from rtvc.audio_io.formats import OutputFormat, choose_file_format
from rtvc.audio_io.video import VideoCopier
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.core.safe_write import write_atomically

_MAX_FRAME_LENGTH = 32_768  # libvorbis allocates its input on the stack
# Tags that describe the source's encoding or level, which no longer apply, or the place where it was recorded.
_DROPPED_TAG_PATTERN = re.compile(
    r"encoder|duration|major_brand|minor_version|compatible_brands|itun(smpb|norm)|tlen|replaygain.*|r128.*|.*location.*",
    re.IGNORECASE,
)
_VORBIS_TAGS = {key: key for key in ("title", "artist", "album", "date", "comment", "genre", "copyright", "license")}
_VORBIS_TAGS["track"] = "tracknumber"


class _GuardedFile:
    """Remembers the first I/O error, because the encoding libraries ignore one that occurs while they close a file."""

    def __init__(self, file: BinaryIO, *, seekable: bool) -> None:
        self._file, self._seekable = file, seekable
        self._position = self._origin = 0
        self._error: BaseException | None = None

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        if self._error is None:
            try:
                return method(*arguments)
            except BaseException as error:  # KeyboardInterrupt cannot pass through a C callback either
                self._error = error
        return 0

    def write(self, data: bytes) -> int:
        self._call(self._file.write, data)
        self._position += len(data)
        return len(data)

    def write_prefix(self, data: bytes) -> None:
        """Write `data`, and count positions from its end."""
        self._origin = self.write(data)

    def seekable(self) -> bool:
        return self._seekable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """On a pipe the position stays, which tells an encoder not to rewrite its header."""
        if self._seekable:
            self._position = self._call(self._file.seek, offset + self._origin * (whence == os.SEEK_SET), whence)
        return self.tell()

    def tell(self) -> int:
        return self._position - self._origin

    def flush(self) -> None:
        """Write what is buffered, and raise the first error so far."""
        self._call(self._file.flush)
        if self._error:
            raise self._error


def choose_sample_rate(output_format: OutputFormat, source_rate: int, requested_rate: int | None = None) -> int:
    """Return `requested_rate`, or else the lowest rate of the codec that loses none of the source's bandwidth."""
    rates = sorted(av.Codec(output_format.codec, "w").audio_rates or [requested_rate or source_rate])
    if requested_rate and requested_rate not in rates:
        codec_name = av.Codec(output_format.codec, "w").canonical_name
        raise RtvcError(f"'sample_rate' is {requested_rate}, but {codec_name} needs one of {str(rates)[1:-1]}.")
    return requested_rate or next((rate for rate in rates if rate >= source_rate), rates[-1])


def create_mono_frame(samples: Floats, sample_rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), format="flt", layout="mono")
    frame.sample_rate = sample_rate
    return frame


def _create_frames(blocks: Iterable[Floats], source_rate: int, output_rate: int) -> Iterator[av.AudioFrame]:
    resampler = av.AudioResampler("flt", "mono", output_rate)
    for block in blocks:
        for start in range(0, len(block), _MAX_FRAME_LENGTH):
            yield from resampler.resample(create_mono_frame(block[start : start + _MAX_FRAME_LENGTH], source_rate))
    yield from resampler.resample(None)


def _get_muxer_options(container_name: str, *, seekable: bool) -> dict[str, str]:
    options = {"fflags": "+bitexact"}  # no encoder version or random identifiers, so equal audio gives equal files
    if seekable:
        return options | ({"rf64": "auto"} if container_name == "wav" else {})  # for WAV beyond 4 GB
    return options | {"flush_packets": "1"} | ({"page_duration": "100000"} if container_name == "opus" else {})


def _create_id3_tag(tags: Mapping[str, str]) -> bytes:
    """Return an MP3 file without audio, because libsndfile's own tags are few and only Latin-1."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp3", container_options={"fflags": "+bitexact", "write_xing": "0"}) as container:
        container.metadata.update(tags)
        container.add_stream("libmp3lame", 48_000)
        container.start_encoding()
    return buffer.getvalue()


def _get_mp3_options(sample_rate: int, bitrate: int) -> dict[str, Any]:
    """libsndfile maps a compression level from 0 to 1 onto the bitrates of the sample rate's MPEG version."""
    highest, lowest = (320, 32) if sample_rate >= 32_000 else (160, 8) if sample_rate >= 16_000 else (64, 8)
    level = min(max((highest - bitrate - 0.5) / (highest - lowest), 0), 0.999)
    return {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": level}


def _encode_with_libsndfile(
    file: _GuardedFile, frames: Iterable[av.AudioFrame], rate: int, mp3_bitrate: int | None, tags: Mapping[str, str]
) -> None:
    """Write MP3 or else Ogg Vorbis. PyAV has no libvorbis, and its MP3 encoder fails on some input at 44.1 kHz."""
    import soundfile

    if mp3_bitrate and tags:
        file.write_prefix(_create_id3_tag(tags))
    options = _get_mp3_options(rate, mp3_bitrate) if mp3_bitrate else {"format": "OGG", "subtype": "VORBIS"}
    with soundfile.SoundFile(file, "w", rate, 1, **options) as encoder:
        for key, value in tags.items():
            if value and key.lower() in _VORBIS_TAGS and not mp3_bitrate:
                setattr(encoder, _VORBIS_TAGS[key.lower()], value.encode(errors="replace").decode())
        for frame in frames:
            encoder.write(frame.to_ndarray()[0])
            file.flush()
    file.flush()


def encode_audio(
    file: BinaryIO,
    blocks: Iterable[Floats],
    output_format: OutputFormat,
    *,
    source_rate: int,
    output_rate: int | None = None,
    bitrate: int | None = None,
    tags: Mapping[str, str] | None = None,
    video: VideoCopier | None = None,
    seekable: bool = True,
) -> None:
    """Encode mono `blocks` into `file`, flushing after each. `bitrate` is in kbit/s. A failed write raises OSError."""
    rate = choose_sample_rate(output_format, source_rate, output_rate)
    guarded_file = _GuardedFile(file, seekable=seekable)
    tags = {key: value for key, value in (tags or {}).items() if not _DROPPED_TAG_PATTERN.fullmatch(key)}
    frames = _create_frames(blocks, source_rate, rate)
    bitrate = output_format.default_bitrate and (bitrate or output_format.default_bitrate)
    if output_format.container in ("mp3", "ogg"):
        _encode_with_libsndfile(guarded_file, frames, rate, bitrate, tags)
        return
    options = _get_muxer_options(output_format.container, seekable=seekable)
    container = av.open(guarded_file, "w", output_format.container, container_options=options)
    try:
        container.metadata.update(tags)
        if video:
            video.add_streams(container)
        stream: Any = container.add_stream(output_format.codec, rate, layout="mono")
        if bitrate:
            stream.cctx.bit_rate = 1000 * bitrate
        container.start_encoding()
        position = round(video.audio_start_seconds * rate) if video else 0
        for frame in frames:
            frame.pts, frame.time_base = position, Fraction(1, rate)
            position += frame.samples
            container.mux(stream.encode(frame))
            if video:
                video.copy_packets(container, end_seconds=position / rate)
            guarded_file.flush()
        container.mux(stream.encode(None))
        if video:
            video.copy_packets(container, end_seconds=math.inf)
        container.close()
    except av.FFmpegError as error:
        guarded_file.flush()  # an I/O error is the cause, if there was one
        message = f"FFmpeg cannot write this input as {output_format.container} ({error.strerror})"
        raise RtvcError(f"{message}. Choose another format or a lower bitrate.") from None
    finally:
        with contextlib.suppress(av.FFmpegError):
            container.close()
    guarded_file.flush()


def write_audio(path: Path, blocks: Iterable[Floats], *, sample_rate: int) -> None:
    """Write mono audio in the format that the suffix of `path` names. The file appears only when it is complete."""
    output_format = choose_file_format(path)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        encode_audio(file, blocks, output_format, source_rate=sample_rate)
