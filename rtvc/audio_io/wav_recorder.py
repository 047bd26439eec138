"""Writes a mono stream to a 16-bit WAV file that is valid after every block."""

import struct
from pathlib import Path

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError

_MAX_RIFF_BYTES = 2**32 - 1
_SAMPLE_BYTES = 2
# RIFF header; ds64 chunk (RIFF size, data size, sample count, table length); fmt chunk; data chunk header.
_HEADER = struct.Struct("<4sI4s 4sIQQQI 4sIHHIIHH 4sI")


def check_recordable(path: Path) -> None:
    """Raise RtvcError unless `path` names a new WAV file."""
    if path.suffix.lower() != ".wav":
        raise RtvcError(f"cannot record to {path}: only WAV survives a crash. Give a name that ends in .wav.")
    if path.exists():
        raise RtvcError(f"{path} exists already, and recording would replace it. Choose a new name.")


def _pack_header(sample_count: int, sample_rate: int) -> bytes:
    """Return a RIFF header or, past 4 GB, an RF64 header (EBU Tech 3306), whose ds64 chunk replaces a JUNK chunk."""
    data_bytes = _SAMPLE_BYTES * sample_count
    riff_bytes = _HEADER.size - 8 + data_bytes
    if riff_bytes < _MAX_RIFF_BYTES:
        sizes = b"RIFF", riff_bytes, b"WAVE", b"JUNK", 28, 0, 0, 0, 0
    else:
        sizes = b"RF64", _MAX_RIFF_BYTES, b"WAVE", b"ds64", 28, riff_bytes, data_bytes, sample_count, 0
        data_bytes = _MAX_RIFF_BYTES
    pcm_format = b"fmt ", 16, 1, 1, sample_rate, _SAMPLE_BYTES * sample_rate, _SAMPLE_BYTES, 8 * _SAMPLE_BYTES
    return _HEADER.pack(*sizes, *pcm_format, b"data", data_bytes)


class WavRecorder:
    """Nothing is buffered and the header is rewritten after every block, so a killed process leaves a valid file."""

    def __init__(self, path: Path, sample_rate: int) -> None:
        check_recordable(path)
        self.path, self.sample_rate, self.sample_count = path, sample_rate, 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("xb", buffering=0)
            self._file.write(_pack_header(0, sample_rate))
        except OSError as error:
            raise RtvcError(f"cannot record to {path}: {error.strerror}. Choose another directory.") from None

    def write(self, samples: Floats) -> None:
        data = np.rint(samples.clip(-1, 1) * 32767).astype("<i2").tobytes()
        try:
            self._file.seek(_HEADER.size + _SAMPLE_BYTES * self.sample_count)
            self.sample_count += self._file.write(data) // _SAMPLE_BYTES
            self._file.seek(0)
            self._file.write(_pack_header(self.sample_count, self.sample_rate))
        except OSError as error:
            raise RtvcError(f"recording to {self.path} has stopped: {error.strerror}. Free some space.") from None

    def close(self) -> None:
        self._file.close()
