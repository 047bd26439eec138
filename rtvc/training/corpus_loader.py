"""The recordings that a user supplies, as files or arrays: probing, limits, pairing and reading."""

import os
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtvc.audio_io.discovery import find_recordings
from rtvc.audio_io.reader import open_recording
from rtvc.conversion.converter import validate_sample_rate, validate_samples
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import fold_name
from rtvc.core.progress import ProgressReporter
from rtvc.dsp.downmix import Downmix
from rtvc.dsp.resampling import resample

MAX_CORPUS_SECONDS = 2 * 3600
_MIN_SENTENCE_SECONDS, _MAX_SENTENCE_SECONDS = 0.2, 60  # DTW takes quadratic time and memory
_SEGMENT_SECONDS = 30
_MAX_ARRAY_CHANNELS = 64

type AudioInput = str | Path | tuple[ArrayLike, int]  # a file, a directory, or (samples, sample_rate)
type AudioInputs = AudioInput | Sequence[AudioInput]


@dataclass(frozen=True, eq=False)
class AudioFileInfo:
    path: Path  # for an array, "array N", counted from 1
    sample_rate: int
    seconds: float  # from the header; 0 if it has none
    samples: Floats | None = field(default=None, repr=False)  # (samples, channels), for an array


def _is_array_input(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and getattr(value[0], "ndim", 0) > 0


def _probe_array(samples: ArrayLike, sample_rate: int, *, name: str) -> AudioFileInfo:
    array, sample_rate = np.asarray(samples), validate_sample_rate(sample_rate)
    if array.ndim != 2 or array.dtype.kind != "f" or not 0 < array.shape[1] <= _MAX_ARRAY_CHANNELS:
        array = validate_samples(name, array)[:, None]
    if not len(array):
        raise RtvcError(f"{name} has no samples. Pass (samples, sample_rate).")
    # The level does not matter to training, but the downmix discards samples far beyond full scale.
    peak = np.abs(array[np.isfinite(array)]).max(initial=1)
    return AudioFileInfo(Path(name), sample_rate, len(array) / sample_rate, np.asarray(array / peak, np.float32))


def probe_audio_files(inputs: AudioInputs, report: ProgressReporter) -> list[AudioFileInfo]:
    """Return the readable files among `inputs` and under its directories, and then its arrays."""
    items: Any = inputs
    if isinstance(items, str | os.PathLike | np.ndarray) or _is_array_input(items) or not hasattr(items, "__iter__"):
        items = [items]
    paths: list[Path] = []
    arrays: list[AudioFileInfo] = []
    for item in items:
        if isinstance(item, str | os.PathLike):
            paths.append(Path(item))
        elif _is_array_input(item):
            arrays.append(_probe_array(*item, name=f"array {len(arrays) + 1}"))
        else:
            shown = "an array without a sample rate" if isinstance(item, np.ndarray) else reprlib.repr(item)
            raise RtvcError(f"a recording is {shown}, but must be a path or (samples, sample_rate).")
    files = []
    for path in find_recordings(paths):
        with report.catch_file_errors(), open_recording(path) as recording:
            files.append(AudioFileInfo(path, recording.sample_rate, recording.duration_seconds))
    validate_corpus_duration(sum(file.seconds for file in files + arrays))
    return files + arrays


def validate_corpus_duration(seconds: float) -> None:
    if seconds > MAX_CORPUS_SECONDS:
        raise RtvcError(
            f"the recordings last over {MAX_CORPUS_SECONDS / 3600:g} hours, the limit. Ten minutes is plenty."
        )


def index_by_stem(files: list[AudioFileInfo]) -> dict[str, AudioFileInfo]:
    files_by_stem: dict[str, AudioFileInfo] = {}
    for file in files:
        if (other := files_by_stem.setdefault(fold_name(file.path.stem), file)) is not file:
            raise RtvcError(f"{other.path} and {file.path} share a name, so their partner is unclear. Rename one.")
    return files_by_stem


def pair_files_by_stem(
    source_files: list[AudioFileInfo], target_files: list[AudioFileInfo], report: ProgressReporter
) -> list[tuple[AudioFileInfo, AudioFileInfo]]:
    """Arrays pair by their order."""
    sources, targets = index_by_stem(source_files), index_by_stem(target_files)
    if sources and targets and not sources.keys() & targets.keys():
        example = f"{source_files[0].path.name} and {target_files[0].path.name}"
        raise RtvcError(f"no source recording has a target of the same name ({example}). Rename them to match.")
    for stem in sorted(sources.keys() ^ targets.keys()):
        report.report_skipped(f"{(sources.get(stem) or targets[stem]).path} has no partner of the same name")
    return [(sources[stem], targets[stem]) for stem in sources if stem in targets]


def _read_blocks(file: AudioFileInfo, input_channel: int | None) -> Iterator[Floats]:
    if file.samples is None:
        with open_recording(file.path, input_channel=input_channel) as recording:
            yield from recording.blocks
    else:
        channels, rate = file.samples.shape[1], file.sample_rate
        downmix = Downmix(str(file.path), channels=channels, sample_rate=rate, input_channel=input_channel)
        yield from map(downmix.process, np.array_split(file.samples, len(file.samples) // rate + 1))


def read_segments(file: AudioFileInfo, input_channel: int | None) -> Iterator[Floats]:
    """Yield the mono samples at the file's own rate, in segments of at most 1.5 times _SEGMENT_SECONDS."""
    length, pending = _SEGMENT_SECONDS * file.sample_rate, []
    for block in _read_blocks(file, input_channel):
        pending.append(block)
        if sum(map(len, pending)) > 1.5 * length:  # so that the last segment is never short
            samples = np.concatenate(pending)
            yield samples[:length]
            pending = [samples[length:]]
    if pending:
        yield np.concatenate(pending)


def read_sentence(file: AudioFileInfo, sample_rate: int, input_channel: int | None) -> Floats:
    """Return one side of a pair, resampled."""
    samples = np.zeros(0, np.float32)
    for segment in read_segments(file, input_channel) if file.seconds <= _MAX_SENTENCE_SECONDS else ():
        if len(samples := np.concatenate([samples, segment])) > _MAX_SENTENCE_SECONDS * file.sample_rate:
            break
    if not _MIN_SENTENCE_SECONDS <= len(samples) / file.sample_rate <= _MAX_SENTENCE_SECONDS:
        limits = f"{_MIN_SENTENCE_SECONDS} to {_MAX_SENTENCE_SECONDS} s"
        raise RtvcError(f"{file.path} must last from {limits} to be paired. Give one sentence a file.")
    return resample(samples, from_rate=file.sample_rate, to_rate=sample_rate)
