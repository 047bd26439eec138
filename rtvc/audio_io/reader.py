"""Reading recordings as mono float samples."""

import contextlib
import io
import itertools
import math
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from rtvc.audio_io.decoder import AudioDecoder, RawFormat
from rtvc.audio_io.input_stream import open_input_stream
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.dsp.downmix import Downmix
from rtvc.dsp.resampling import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, resample

BLOCK_LENGTH = 32_768
_MAX_FLOAT_HEADROOM = 64  # a float recorder may exceed full scale by this much; beyond it, the scale is an integer's
_INTEGER_FULL_SCALES = (2**15, 2**23, 2**31)


@dataclass(frozen=True)
class Recording:
    sample_rate: int
    duration_seconds: float  # from the header; 0 if it has none
    blocks: Iterator[Floats]  # mono, decoded on demand
    start_seconds: float  # the first sample's timestamp in its container
    has_video: bool
    audio_track_count: int
    tags: dict[str, str]


def _rechunk(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the same samples in blocks of BLOCK_LENGTH, then the remainder."""
    pending: list[Floats] = []
    free_count = BLOCK_LENGTH
    for block in blocks:
        while len(block) >= free_count:
            yield np.concatenate([*pending, block[:free_count]])
            block, pending, free_count = block[free_count:], [], BLOCK_LENGTH
        pending.append(block)
        free_count -= len(block)
    if free_count < BLOCK_LENGTH:
        yield np.concatenate(pending)


def _estimate_full_scale(block: Floats) -> float:
    """Return the value that represents 0 dBFS in float PCM, which some programs write at an integer's scale."""
    magnitudes = np.abs(block[np.isfinite(block)])
    if magnitudes.max(initial=0) <= 1:
        return 1
    level = max(float(np.quantile(magnitudes, 0.999, method="lower")), 1)  # ignores isolated corrupt samples
    if level <= _MAX_FLOAT_HEADROOM:
        return 2.0 ** math.floor(math.log2(level))
    return next((scale for scale in _INTEGER_FULL_SCALES if level < 2 * scale), level)


def _read_mono_blocks(
    decoder: AudioDecoder, file: io.BufferedReader, name: str, input_channel: int | None, raw_format: RawFormat | None
) -> Iterator[Floats]:
    blocks, full_scale, downmix = decoder.decode_blocks(), 1.0, None
    if file.seekable():  # a pipe's blocks are passed on as they arrive
        blocks = _rechunk(blocks)
        if decoder.is_float:  # scan first, or the quiet start of an integer-scaled file would be read as loud noise
            position = file.tell()
            file.seek(0)
            scanner = AudioDecoder(file, name, raw_format)
            with scanner.container:
                full_scale = max(map(_estimate_full_scale, _rechunk(scanner.decode_blocks())), default=1)
            file.seek(position)
    for block in blocks:
        if decoder.is_float:
            full_scale = max(full_scale, _estimate_full_scale(block))
        downmix = downmix or Downmix(
            name, channels=block.shape[1], sample_rate=decoder.sample_rate, input_channel=input_channel
        )
        yield downmix.process(block / np.float32(full_scale))


def open_binary_file(path: Path) -> io.BufferedReader:
    try:
        return path.open("rb")
    except OSError as error:
        raise RtvcError(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def _is_regular_file(file: Any) -> bool:
    """Return whether `file` can be read from its start in any order, as standard input can when it is redirected."""
    try:
        return isinstance(file, io.BufferedReader) and stat.S_ISREG(os.fstat(file.fileno()).st_mode) and not file.tell()
    except OSError:  # it has no descriptor
        return False


@contextlib.contextmanager
def open_recording(
    source: Path | BinaryIO, *, input_channel: int | None = None, raw_format: RawFormat | None = None
) -> Iterator[Recording]:
    """Open a file or a binary stream. Raises RtvcError, here or from its blocks, if it holds no readable audio."""
    name = str(source) if isinstance(source, Path) else "the input stream"
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(open_binary_file(source)) if isinstance(source, Path) else source
        tags: dict[str, str] = {}
        if not _is_regular_file(file):
            file, raw_format, tags = open_input_stream(file, name, raw_format)
        decoder = AudioDecoder(file, name, raw_format)
        with decoder.container as container:
            if not MIN_SAMPLE_RATE <= decoder.sample_rate <= MAX_SAMPLE_RATE:
                raise RtvcError(f"{name} is sampled at {decoder.sample_rate} Hz. Resample it to between 8 and 192 kHz.")
            yield Recording(
                sample_rate=decoder.sample_rate,
                duration_seconds=max(container.duration or 0, 0) / av.time_base,
                blocks=_read_mono_blocks(decoder, file, name, input_channel, raw_format),
                start_seconds=decoder.start_seconds,
                has_video=decoder.has_video,
                audio_track_count=len(container.streams.audio),
                # Ogg stores a file's tags on its stream.
                tags=tags or dict(decoder.stream.metadata if container.format.name == "ogg" else container.metadata),
            )


def read_audio(path: Path, *, sample_rate: int | None = None, input_channel: int | None = None) -> tuple[Floats, int]:
    """Return a whole recording and its rate, which is the file's own unless `sample_rate` is given."""
    with open_recording(path, input_channel=input_channel) as recording:
        samples, output_rate = np.concatenate(list(recording.blocks)), sample_rate or recording.sample_rate
    return resample(samples, from_rate=recording.sample_rate, to_rate=output_rate), output_rate


def read_audio_prefix(path: Path, max_seconds: int, *, input_channel: int | None = None) -> tuple[Floats, int]:
    """Return up to the first `max_seconds` of a recording, and its rate."""
    with open_recording(path, input_channel=input_channel) as recording:
        sample_count = max_seconds * recording.sample_rate
        blocks = list(itertools.islice(recording.blocks, sample_count // BLOCK_LENGTH + 1))
    return np.concatenate(blocks)[:sample_count], recording.sample_rate
