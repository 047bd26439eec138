"""One estimate of the speaker's log-F0 statistics for the files of a directory, or for all of a long file.

A converter learns the speaker's range from its own input, which a short line cannot supply: a high line would be
taken for a high speaker, and mapped to the target's mean. So would the first lines of a long file.
An `octave` is log2(F0 / Hz).
"""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rtvc.audio_io.reader import BLOCK_LENGTH, Recording
from rtvc.conversion.f0_estimator import (
    CONVERGENCE_SECONDS,
    NOTE_OCTAVES,
    NOTE_SECONDS,
    OUTLIER_OCTAVES,
    blend_deviation_with_prior,
)
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.resampling import Resampler
from rtvc.dsp.vector_ops import zeros
from rtvc.vocoder.analysis import Analyser
from rtvc.vocoder.f0_statistics import LogF0Statistics

_HOP_MS, _LOOKAHEAD_MS = 10, 20
_FRAMES_PER_SECOND = 1000 // _HOP_MS
ANALYSED_SECONDS = 10  # of each file of a directory. A longer file has enough speech for its own estimate
_MAX_POOLED_FILE_COUNT = 200
_READ_AHEAD_SECONDS = 60  # for that estimate
_SEGMENT_SECONDS = 2  # of voiced speech, each of which must be the same speaker's
_MAX_SUNG_FRACTION = 0.1
# Frames further below the peak of their second are hum or creak, and seconds further below the file's are background.
_MIN_RELATIVE_POWER = 0.01


def read_leading_blocks(recording: Recording, seconds: int = ANALYSED_SECONDS) -> Iterator[Floats]:
    return itertools.islice(recording.blocks, math.ceil(seconds * recording.sample_rate / BLOCK_LENGTH))


def measure_voiced_octaves(blocks: Iterable[Floats], sample_rate: int) -> Floats:
    """Return the log-F0 of the clearly voiced frames."""
    resampler, analyser = Resampler(sample_rate, ANALYSIS_RATE), Analyser(hop_ms=_HOP_MS, lookahead_ms=_LOOKAHEAD_MS)
    analyses = (analyser.process(resampler.process(block)) for block in blocks)
    f0, powers = np.hstack([zeros(2, 0), *((frames.f0, frames.powers) for frames in analyses)])
    peaks = np.maximum.reduceat(powers, np.arange(0, len(powers), _FRAMES_PER_SECOND)).repeat(_FRAMES_PER_SECOND)
    peaks = peaks[: len(powers)]
    is_loud = (powers > _MIN_RELATIVE_POWER * peaks) & (peaks > _MIN_RELATIVE_POWER * powers.max(initial=0))
    return np.asarray(np.log2(f0[(f0 > 0) & is_loud]))


def _is_another_speaker(octaves: Floats, centre: float) -> bool:
    """One speaker's utterances lie closer to their mean the longer they are. Under a second proves nothing."""
    seconds = len(octaves) / _FRAMES_PER_SECOND
    return seconds >= 1 and 12 * abs(float(np.median(octaves)) - centre) > 2 + 5 / math.sqrt(seconds)


def _pool_statistics(contours: Sequence[Floats]) -> LogF0Statistics | None:
    """Return the statistics of the speaker who has most of the voiced frames."""
    if not (contours := [contour for contour in contours if len(contour)]):
        return None
    medians = np.repeat([np.median(contour) for contour in contours], [len(contour) for contour in contours])
    centre = float(np.quantile(medians, 0.5, method="lower"))
    octaves = np.concatenate([contour for contour in contours if not _is_another_speaker(contour, centre)])
    octaves = octaves.clip(centre - OUTLIER_OCTAVES, centre + OUTLIER_OCTAVES)
    seconds = len(octaves) / _FRAMES_PER_SECOND
    deviation = blend_deviation_with_prior(float(octaves.var()), seconds)
    return LogF0Statistics(float(octaves.mean()), deviation, seconds)


def estimate_recording_statistics(recording: Recording) -> LogF0Statistics | None:
    """Consume the start of a long recording. Returns None if it has little speech, a song or a second speaker."""
    blocks = read_leading_blocks(recording, _READ_AHEAD_SECONDS)
    octaves = measure_voiced_octaves(blocks, recording.sample_rate)
    if (segment_count := len(octaves) // (_SEGMENT_SECONDS * _FRAMES_PER_SECOND)) < 2:
        return None
    windows = np.lib.stride_tricks.sliding_window_view(octaves, round(NOTE_SECONDS * _FRAMES_PER_SECOND))
    if (np.ptp(windows, axis=1) < 1.5 * NOTE_OCTAVES).mean() > _MAX_SUNG_FRACTION:
        return None
    segments, centre = np.array_split(octaves, segment_count), float(np.median(octaves))
    return None if any(_is_another_speaker(segment, centre) for segment in segments) else _pool_statistics(segments)


class SharedF0Estimator:
    """Estimates on first use, from the first files in sorted order. Threads may share it."""

    def __init__(
        self, paths: Sequence[Path], open_source: Callable[[Path], contextlib.AbstractContextManager[Recording]]
    ) -> None:
        self._paths, self._open_source = sorted(paths), open_source
        self._lock = threading.Lock()
        self._contours: dict[Path, Floats] = {}
        self._statistics: LogF0Statistics | None = None

    def _measure_file(self, path: Path) -> Floats:
        with contextlib.suppress(RtvcError), self._open_source(path) as recording:  # its conversion reports the error
            return measure_voiced_octaves(read_leading_blocks(recording), recording.sample_rate)
        return zeros(0)

    def get_statistics(self) -> LogF0Statistics | None:
        with self._lock:
            if not self._contours:
                for path in self._paths[:_MAX_POOLED_FILE_COUNT]:
                    self._contours[path] = self._measure_file(path)
                    if sum(map(len, self._contours.values())) >= CONVERGENCE_SECONDS * _FRAMES_PER_SECOND:
                        break
                self._statistics = _pool_statistics(list(self._contours.values()))
            return self._statistics

    def get_file_statistics(self, path: Path, leading_blocks: list[Floats], sample_rate: int) -> LogF0Statistics | None:
        """Return the shared statistics, or None if `path` is plainly another speaker's and should have its own."""
        if (statistics := self.get_statistics()) is None:
            return None
        if (octaves := self._contours.get(path)) is None:
            octaves = measure_voiced_octaves(leading_blocks, sample_rate)
        return None if _is_another_speaker(octaves, statistics.mean) else statistics
