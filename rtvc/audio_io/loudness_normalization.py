"""Scaling a recording to a target integrated loudness (ITU-R BS.1770), in constant memory."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import IO

import av.filter
import numpy as np

from rtvc.audio_io.writer import create_mono_frame
from rtvc.core.array_types import Floats
from rtvc.dsp.limiter import Limiter

_SILENCE_LUFS = -70.0  # the standard's absolute gate
_GATING_BLOCK_SECONDS = 0.4
_TOLERANCE_LU = 0.1
_MAX_PASS_COUNT = 6
_MAX_EXTRA_GAIN_DB = 12.0  # to make up for limiting; more would only distort
_SPOOL_BLOCK_BYTES = 2**19  # over 0.4 s at 192 kHz


def measure_loudness(blocks: Iterable[Floats], sample_rate: int) -> float:
    """Return the integrated loudness of mono `blocks` in LUFS, from FFmpeg's ebur128 filter."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=sample_rate, format="flt", layout="mono", time_base=Fraction(1, sample_rate))
    graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink")).configure()
    loudness, position = _SILENCE_LUFS, 0
    for block in blocks:
        if not position and len(block) < _GATING_BLOCK_SECONDS * sample_rate:  # the whole clip is below one block
            block = np.resize(block, sample_rate)
        frame = create_mono_frame(block, sample_rate)
        frame.pts, position = position, position + len(block)
        graph.push(frame)
        with contextlib.suppress(BlockingIOError):  # the filter needs more input
            while True:
                loudness = float(graph.pull().metadata.get("lavfi.r128.I", loudness))
    return loudness


def _read_with_gain(spool: IO[bytes], gain_db: float, sample_rate: int) -> Iterator[Floats]:
    spool.seek(0)
    limiter, gain = Limiter(sample_rate), np.float32(10 ** (gain_db / 20))
    while data := spool.read(_SPOOL_BLOCK_BYTES):
        yield limiter.process(np.frombuffer(data, np.float32) * gain)


def normalize_loudness(blocks: Iterable[Floats], sample_rate: int, target_lufs: float) -> Iterator[Floats]:
    """Yield `blocks` with one gain and a peak limiter, after spooling them to a temporary file. Silence is unchanged.

    The limiter lowers the loudness, so the gain is found by iteration.
    """
    with tempfile.TemporaryFile() as spool:
        for block in blocks:
            spool.write(np.asarray(block, np.float32).tobytes())
        gain_db, loudness = 0.0, measure_loudness(_read_with_gain(spool, 0, sample_rate), sample_rate)
        max_gain_db = target_lufs - loudness + _MAX_EXTRA_GAIN_DB
        for _ in range(_MAX_PASS_COUNT):
            if loudness <= _SILENCE_LUFS or abs(target_lufs - loudness) < _TOLERANCE_LU:
                break
            gain_db = min(gain_db + target_lufs - loudness, max_gain_db)
            loudness = measure_loudness(_read_with_gain(spool, gain_db, sample_rate), sample_rate)
        yield from _read_with_gain(spool, gain_db, sample_rate)
