"""Deciding the output path of each input of a batch."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rtvc.audio_io.discovery import MEDIA_SUFFIXES, list_recordings
from rtvc.audio_io.formats import FORMATS_BY_SUFFIX, choose_suffix
from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import fold_name
from rtvc.core.output_ledger import OutputLedger
from rtvc.core.progress import ProgressReporter
from rtvc.core.safe_write import refuse_to_overwrite


class Job(NamedTuple):
    source: Path
    output: Path


def _get_real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _collect_sources(inputs: Sequence[Path], output: Path, ledger: OutputLedger) -> tuple[dict[Path, Path], list[Path]]:
    """Return each source with its path relative to its input, and the recordings excluded for lying in `output`.

    This keeps the outputs of one run from becoming inputs of the next, when `output` is inside an input directory.
    """
    sources: dict[str, tuple[Path, Path]] = {}
    excluded_paths, real_output = [], _get_real_path(output)
    for path in inputs:
        if not path.is_dir():
            sources.setdefault(os.path.abspath(path), (path, Path(path.name)))
            continue
        real_directory = _get_real_path(path)
        for source in list_recordings(path):
            relative_path = source.relative_to(path)
            if real_output == real_directory:
                if ledger.get_job_keys(source):
                    continue
            elif real_output.is_relative_to(real_directory) and _get_real_path(source).is_relative_to(real_output):
                excluded_paths.append(source)
                continue
            sources.setdefault(os.path.abspath(source), (source, relative_path))
    return dict(sources.values()), excluded_paths


def _find_collisions(paths: dict[Path, Path]) -> list[list[Path]]:
    """Return the groups of keys whose values would be one file on a case-insensitive file system."""
    groups = collections.defaultdict(list)
    for source, path in paths.items():
        groups[fold_name(str(path))].append(source)
    return [group for group in groups.values() if len(group) > 1]


def _choose_relative_outputs(sources: dict[Path, Path], format_name: str | None) -> dict[Path, Path]:
    """Mirror each input. Where names collide, keep more of each source's path: its directory, then its suffix."""

    def replace_suffixes(paths: dict[Path, Path]) -> dict[Path, Path]:
        return {source: path.with_suffix(choose_suffix(source, format_name)) for source, path in paths.items()}

    outputs = replace_suffixes(sources)
    if any(len({source.absolute().parent for source in group}) > 1 for group in _find_collisions(outputs)):
        absolute_paths = {source: Path(os.path.abspath(source)) for source in sources}
        if len({path.anchor for path in absolute_paths.values()}) == 1:
            root = os.path.commonpath(absolute_paths.values())
            outputs = replace_suffixes({source: path.relative_to(root) for source, path in absolute_paths.items()})
    for group in _find_collisions(outputs):
        for source in group:
            if source.suffix.lower() != outputs[source].suffix.lower():
                outputs[source] = outputs[source].with_stem(source.name)
    for first, second, *_ in _find_collisions(outputs):
        raise RtvcError(f"{first} and {second} would both become {outputs[first]}. Rename one of them.")
    return outputs


def plan_jobs(
    inputs: Sequence[Path], output: Path, format_name: str | None, ledger: OutputLedger, report: ProgressReporter
) -> list[Job]:
    """`output` is a file if it has the suffix of an audio or video format, and otherwise a directory."""
    sources, excluded_paths = _collect_sources(inputs, output, ledger)
    if not sources:
        raise RtvcError(
            f"there is nothing to convert outside the output {output}. Give other inputs or another output."
        )
    if output.suffix.lower() in MEDIA_SUFFIXES | FORMATS_BY_SUFFIX.keys() and not output.is_dir():
        if len(sources) > 1:
            raise RtvcError(f"{len(sources)} recordings cannot all go to {output}. Give a directory as the output.")
        jobs = [Job(source, output) for source in sources]
    elif output.exists() and not output.is_dir():
        raise RtvcError(f"{output} is neither a directory nor a recording. Give a directory or a .wav file.")
    else:
        jobs = [Job(source, output / path) for source, path in _choose_relative_outputs(sources, format_name).items()]
    refuse_to_overwrite((job.output for job in jobs), sources)
    output_paths = {_get_real_path(job.output) for job in jobs} if excluded_paths else set()
    for path in excluded_paths:
        if _get_real_path(path) not in output_paths and not ledger.get_job_keys(path):
            report.report_skipped(f"{path} is inside the output directory")
    return jobs
