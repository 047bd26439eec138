"""Converting files and directory trees in parallel, skipping the outputs that are already up to date."""

import collections
import dataclasses
import functools
import os
import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rtvc.audio_io.formats import choose_file_format
from rtvc.conversion.batch_plan import Job, plan_jobs
from rtvc.conversion.file_converter import (
    FileConverter,
    PathLike,
    check_encoding_options,
    choose_thread_count,
    create_file_converter,
    to_path,
)
from rtvc.conversion.job_key import compute_digest, compute_job_key
from rtvc.conversion.shared_f0 import SharedF0Estimator
from rtvc.core.output_ledger import OutputLedger
from rtvc.core.progress import ProgressReporter
from rtvc.settings.schema import FileConversionOptions
from rtvc.voice.model import Voice


class FileResult(NamedTuple):
    source: Path
    output: Path
    status: Literal["converted", "up-to-date", "failed"]


def _create_f0_estimators(jobs: list[Job], file_converter: FileConverter) -> dict[Path, SharedF0Estimator]:
    """Return the estimator of each source that shares its directory with another."""
    if not file_converter.options.shared_pitch or not file_converter.estimates_f0:
        return {}
    groups = collections.defaultdict(list)
    for job in jobs:
        if job.source.is_file():  # a named pipe can be read only once
            groups[os.path.dirname(os.path.abspath(job.source))].append(job.source)
    estimators: dict[Path, SharedF0Estimator] = {}
    for paths in groups.values():
        if len(paths) > 1:
            estimators |= dict.fromkeys(paths, SharedF0Estimator(paths, file_converter.open_source))
    return estimators


def convert_files(
    voice: Voice | PathLike,
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    report: ProgressReporter | None = None,
    **options: Any,
) -> list[FileResult]:
    """Convert files, and the recordings under directories, to the file or into the directory `output`.

    `options` are the fields of `FileConversionOptions`. Nothing is written unless every output may be. Without a
    `report`, the first unreadable file raises RtvcError; the outputs finished by then are kept.
    """
    settings = FileConversionOptions().replace_validated(options)
    report, ledger, cancelled = report or ProgressReporter(), OutputLedger(), threading.Event()
    paths: Any = inputs if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    input_paths = [to_path("inputs", path) for path in paths]
    jobs = plan_jobs(input_paths, to_path("output", output), settings.format, ledger, report)
    for output_format in {choose_file_format(job.output, settings.format) for job in jobs}:
        check_encoding_options(output_format, settings)
    finished_keys = {job: set() if settings.overwrite else ledger.require_replaceable(job.output) for job in jobs}
    file_converter = create_file_converter(voice, settings, report, stream_count=len(jobs))
    factory = file_converter.solver_factory
    batch_digest = compute_digest(factory.voice, dataclasses.replace(settings, voice="", overwrite=False))
    f0_estimators = _create_f0_estimators(jobs, file_converter)
    sizes = {job: job.source.stat().st_size + 1 if job.source.is_file() else 1 for job in jobs}
    total_size = sum(sizes.values())

    def advance(job: Job, fraction: float) -> None:
        if cancelled.is_set():
            raise CancelledError
        report.advance(fraction * sizes[job])

    def run_job(job: Job) -> FileResult:
        with report.catch_file_errors():
            estimator = f0_estimators.get(job.source)
            shared_statistics = estimator.get_statistics() if estimator else None
            job_key = compute_job_key(job.source, job.output.suffix.lower(), batch_digest, shared_statistics)
            if job_key in finished_keys[job]:
                advance(job, 1)
                return FileResult(*job, "up-to-date")
            file_converter.convert_to_file(
                *job,
                ledger,
                job_key,
                f0_estimator=estimator,
                thread_count=choose_thread_count(job.source, sizes[job] / total_size),
                advance=functools.partial(advance, job),
            )
            return FileResult(*job, "converted")
        return FileResult(*job, "failed")

    report.begin(total_size, final_fraction=1)
    # On a GPU, the frames of all open files are solved in one step.
    with ThreadPoolExecutor(factory.stream_count if factory.device else os.process_cpu_count()) as pool:
        try:
            results = list(pool.map(run_job, jobs))
        finally:
            cancelled.set()
    if factory.error_message:
        report.report_notice(factory.error_message)
    return results
