"""Converting one file or stream, a block at a time, so that memory does not depend on its length."""

import contextlib
import itertools
import os
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from rtvc.audio_io.decoder import RawFormat, open_container
from rtvc.audio_io.formats import OUTPUT_FORMATS, OutputFormat, choose_file_format, choose_stream_format
from rtvc.audio_io.loudness_normalization import normalize_loudness
from rtvc.audio_io.reader import Recording, open_binary_file, open_recording
from rtvc.audio_io.video import VideoCopier
from rtvc.audio_io.writer import choose_sample_rate, encode_audio
from rtvc.conversion.converter import Converter
from rtvc.conversion.shared_f0 import (
    ANALYSED_SECONDS,
    SharedF0Estimator,
    estimate_recording_statistics,
    read_leading_blocks,
)
from rtvc.conversion.solver_factory import SolverFactory
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.core.output_ledger import OutputLedger
from rtvc.core.progress import ProgressReporter
from rtvc.core.safe_write import create_write_error, refuse_to_overwrite, write_atomically
from rtvc.settings.schema import FileConversionOptions
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.model import Voice, resolve_voice

type PathLike = str | Path
_MAX_THREAD_COUNT = 4  # the slowest stage takes about a quarter of the time


def to_path(name: str, value: PathLike) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise RtvcError(f"'{name}' is {reprlib.repr(value)}, but must be a path.")
    return Path(value)


def get_raw_format(options: FileConversionOptions) -> RawFormat | None:
    if options.raw_format and options.raw_rate:
        return RawFormat(options.raw_format, options.raw_rate, options.raw_channels)
    if options.raw_format or options.raw_rate or options.raw_channels != 1:
        raise RtvcError("headerless input needs both 'raw_format' and 'raw_rate'. Give both, or no raw option.")
    return None


def check_encoding_options(output_format: OutputFormat, options: FileConversionOptions) -> None:
    """Raise RtvcError for an option that `output_format` cannot honour."""
    if options.sample_rate:
        choose_sample_rate(output_format, options.sample_rate, options.sample_rate)
    if options.bitrate and not output_format.default_bitrate and options.format != "same":
        names = ", ".join(name for name, entry in OUTPUT_FORMATS.items() if entry.default_bitrate)
        raise RtvcError(f"'bitrate' does not apply to {output_format.suffixes[0]}. Omit it, or use one of: {names}.")


def choose_thread_count(source: Path | BinaryIO, work_fraction: float = 1.0) -> int:
    """Give a source its share of the cores. A pipe gets one, since reading ahead would delay its output."""
    if not isinstance(source, Path) or not source.is_file():
        return 1
    return min(max(round(work_fraction * (os.process_cpu_count() or 1)), 1), _MAX_THREAD_COUNT)


def _is_rewritable(stream: BinaryIO) -> bool:
    """Return whether a header at the current position can be completed afterwards."""
    if not stream.seekable() or stream.tell() or sys.platform == "win32":  # there, pipes claim to be seekable
        return False
    import fcntl

    try:
        return not fcntl.fcntl(stream.fileno(), fcntl.F_GETFL) & os.O_APPEND
    except OSError:  # a stream in memory
        return True


def _count_progress(
    blocks: Iterable[Floats], recording: Recording, advance: Callable[[float], None]
) -> Iterator[Floats]:
    """`advance` receives fractions of the recording that sum to 1, even if its header's duration is wrong."""
    remaining_fraction, sample_count = 1.0, recording.duration_seconds * recording.sample_rate
    for block in blocks:
        yield block
        fraction = min(len(block) / sample_count, remaining_fraction) if sample_count else 0.0
        remaining_fraction -= fraction
        advance(fraction)
    advance(remaining_fraction)


@dataclass(frozen=True)
class FileConverter:
    """Decodes, converts and encodes. Threads may share one."""

    solver_factory: SolverFactory
    options: FileConversionOptions
    report: ProgressReporter

    def open_source(self, source: Path | BinaryIO) -> contextlib.AbstractContextManager[Recording]:
        return open_recording(source, input_channel=self.options.input_channel, raw_format=get_raw_format(self.options))

    def create_converter(self, sample_rate: int) -> Converter:
        factory = self.solver_factory
        return Converter(factory.voice, sample_rate, solver=factory, **self.options.get_converter_options())

    @property
    def estimates_f0(self) -> bool:
        """False if the F0 is not mapped, or if the voice is paired and so knows its speaker."""
        return not self.options.keep_melody and not self.solver_factory.voice.source_pitch

    def _estimate_f0(
        self, path: Path, recording: Recording, estimator: SharedF0Estimator | None
    ) -> tuple[LogF0Statistics | None, Iterable[Floats]]:
        """Return the speaker's statistics, or None to learn them online, and all of the recording's blocks."""
        statistics, leading_blocks = None, []
        if estimator:
            leading_blocks = list(read_leading_blocks(recording))
            statistics = estimator.get_file_statistics(path, leading_blocks, recording.sample_rate)
        if not statistics and recording.duration_seconds > ANALYSED_SECONDS:
            with self.open_source(path) as second_recording:  # cheaper than holding a minute of samples
                statistics = estimate_recording_statistics(second_recording)
        return statistics, itertools.chain(leading_blocks, recording.blocks)

    def _open_video(self, source: Path | BinaryIO, recording: Recording, stack: contextlib.ExitStack) -> VideoCopier:
        if not isinstance(source, Path) or not source.is_file():
            raise RtvcError("the picture cannot be copied from a pipe. Give the video as a file, or write audio only.")
        container = stack.enter_context(open_container(stack.enter_context(open_binary_file(source)), str(source)))
        return VideoCopier(container, source, audio_start_seconds=recording.start_seconds)

    def convert_to_stream(
        self,
        source: Path | BinaryIO,
        stream: BinaryIO,
        output_format: OutputFormat,
        *,
        seekable: bool,
        f0_estimator: SharedF0Estimator | None = None,
        thread_count: int = 1,
        advance: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        """`f0_estimator` is that of the source's directory."""
        options = self.options
        with self.open_source(source) as recording, contextlib.ExitStack() as stack:
            copies_video = recording.has_video and output_format.holds_video
            video = self._open_video(source, recording, stack) if copies_video else None
            converter = self.create_converter(recording.sample_rate)
            blocks: Iterable[Floats] = recording.blocks
            if isinstance(source, Path) and source.is_file() and self.estimates_f0:
                statistics, blocks = self._estimate_f0(source, recording, f0_estimator)
                converter.set_f0_statistics(statistics)
            blocks = converter.process_latency_compensated(
                _count_progress(blocks, recording, advance), thread_count=thread_count
            )
            if options.loudness is not None:
                blocks = normalize_loudness(blocks, recording.sample_rate, options.loudness)
            encode_audio(
                stream,
                blocks,
                output_format,
                source_rate=recording.sample_rate,
                output_rate=options.sample_rate,
                bitrate=options.bitrate,
                tags=recording.tags if options.tags else {},
                video=video,
                seekable=seekable,
            )
        name = source if isinstance(source, Path) else "the input stream"
        if recording.audio_track_count > 1:
            self.report.report_skipped(f"{name} has further audio tracks, which are not converted")
        if video and video.dropped_stream_count:
            self.report.report_skipped(
                f"{name} has subtitles or attachments that {output_format.container} cannot hold"
            )

    def convert_to_file(
        self, source: Path | BinaryIO, path: Path, ledger: OutputLedger, job_key: str | None = None, **arguments: Any
    ) -> None:
        """The caller has checked that `path` may be replaced. `arguments` are those of `convert_to_stream`."""
        output_format = choose_file_format(path, self.options.format)
        overwrite = self.options.overwrite or path.exists()
        with write_atomically(path, overwrite=overwrite, keep_if_blocked=True) as temporary_path:
            with temporary_path.open("wb") as file:
                self.convert_to_stream(source, file, output_format, seekable=True, **arguments)
            ledger.add_output(temporary_path, job_key)


def create_file_converter(
    voice: Voice | PathLike, options: FileConversionOptions, report: ProgressReporter, *, stream_count: int = 1
) -> FileConverter:
    """Load the voice, and raise RtvcError now for options that would fail on every file."""
    get_raw_format(options)
    factory = SolverFactory(resolve_voice(voice), options.solver, stream_count=stream_count)
    file_converter = FileConverter(factory, options, report)
    file_converter.create_converter(factory.voice.sample_rate)
    return file_converter


def convert_stream(
    voice: Voice | PathLike,
    source: BinaryIO | PathLike,
    output: BinaryIO | PathLike,
    *,
    report: ProgressReporter | None = None,
    **options: Any,
) -> None:
    """Convert from a binary stream or a file to a binary stream or a file, writing each block as it is converted.

    `options` are the fields of `FileConversionOptions`. The streams are left open.
    """
    settings, ledger = FileConversionOptions().replace_validated(options), OutputLedger()
    source_argument: Any = source if hasattr(source, "read") else to_path("source", source)
    output_argument: Any = output if hasattr(output, "write") else to_path("output", output)
    if isinstance(output_argument, Path):
        output_format = choose_file_format(output_argument, settings.format)
        refuse_to_overwrite([output_argument], [source_argument] if isinstance(source_argument, Path) else [])
        if not settings.overwrite:
            ledger.require_replaceable(output_argument)
    else:
        output_format = choose_stream_format(settings.format)
    check_encoding_options(output_format, settings)
    report = report or ProgressReporter()
    file_converter = create_file_converter(voice, settings, report)
    report.begin(1, final_fraction=1)
    arguments: dict[str, Any] = {"advance": report.advance, "thread_count": choose_thread_count(source_argument)}
    if isinstance(output_argument, Path):
        file_converter.convert_to_file(source_argument, output_argument, ledger, **arguments)
        return
    try:
        seekable = _is_rewritable(output_argument)
        file_converter.convert_to_stream(
            source_argument, output_argument, output_format, seekable=seekable, **arguments
        )
    except BrokenPipeError:
        raise
    except OSError as error:
        raise create_write_error("the output stream", error) from None
