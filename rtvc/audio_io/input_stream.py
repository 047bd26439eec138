"""Reading a pipe without delay."""

import io
import math
import struct
from typing import Any, NamedTuple

from rtvc.audio_io.decoder import RawFormat, open_container

_MAX_HEADER_BYTES = 2**20
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000  # programs that stream WAV write a size of 0, or of about 2 or 4 GB
_INTEGER_CODECS = ("pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_s32le")


class _UnseekableReader(io.RawIOBase):
    """Returns `prefix`, then up to `limit` bytes of `stream` as they arrive. It leaves `stream` open."""

    def __init__(self, stream: Any, *, prefix: bytes = b"", limit: float = math.inf) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self._prefix, self._remaining_count = io.BytesIO(prefix), limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (data := self._prefix.read(len(buffer))):
            data = self._read(int(min(len(buffer), self._remaining_count)))
            self._remaining_count -= len(data)
        buffer[: len(data)] = data
        return len(data)


class InputStream(NamedTuple):
    file: io.BufferedReader
    raw_format: RawFormat | None
    tags: dict[str, str]


def _read_wav_header(file: io.BufferedReader) -> tuple[bytes, int | None]:
    """Return the bytes read, and the size of the data chunk if they are a WAV header that ends at its samples."""
    header = file.read(12)
    while header.startswith(b"RIFF") and len(chunk_header := file.read(8)) == 8:
        chunk_name, size = struct.unpack("<4sI", chunk_header)
        header += chunk_header
        if chunk_name == b"data":
            return header, size
        if len(header) + size > _MAX_HEADER_BYTES:
            break
        header += file.read(size + size % 2)
    return header, None


def open_input_stream(stream: Any, name: str, raw_format: RawFormat | None) -> InputStream:
    """Present integer WAV as headerless PCM, because FFmpeg's WAV demuxer first waits for 64 kB to look for S/PDIF."""
    file: io.BufferedReader = io.BufferedReader(_UnseekableReader(stream))
    if raw_format:
        return InputStream(file, raw_format, {})
    header, data_size = _read_wav_header(file)
    if data_size is not None:
        with open_container(io.BufferedReader(_UnseekableReader(io.BytesIO(header))), name) as container:
            codec = container.streams.audio[0].cctx if container.streams.audio else None
            if codec and codec.name in _INTEGER_CODECS:
                limit = data_size if 0 < data_size < _MIN_PLACEHOLDER_SIZE else math.inf
                raw_format = RawFormat(codec.name.removeprefix("pcm_"), codec.sample_rate, codec.layout.nb_channels)
                return InputStream(
                    io.BufferedReader(_UnseekableReader(file, limit=limit)), raw_format, container.metadata
                )
    return InputStream(io.BufferedReader(_UnseekableReader(file, prefix=header)), None, {})
