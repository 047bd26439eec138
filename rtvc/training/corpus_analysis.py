"""Reads and analyses training recordings on every core."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from rtvc.core.array_types import Floats
from rtvc.core.progress import ProgressReporter
from rtvc.dsp.resampling import resample
from rtvc.training import corpus_loader
from rtvc.training.alignment import is_same_sentence
from rtvc.training.corpus_loader import AudioFileInfo, read_segments, read_sentence
from rtvc.training.noise_reduction import remove_tones
from rtvc.training.parallel_corpus import AnalysedUtterance, UtterancePair, analyse_utterance
from rtvc.training.recipes import Recipe, load_bundled_encoder
from rtvc.training.utterance import UtteranceFrames, analyse_target_utterance

_WORKER_COUNT = min(os.process_cpu_count() or 1, 8)

type FilePair = tuple[AudioFileInfo, AudioFileInfo]


@contextlib.contextmanager
def _open_thread_pool() -> Iterator[ThreadPoolExecutor]:
    """On an exception, such as KeyboardInterrupt, queued jobs are cancelled and running ones are not awaited."""
    pool = ThreadPoolExecutor(_WORKER_COUNT)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def analyse_files(
    files: list[AudioFileInfo], recipe: Recipe, *, input_channel: int | None, report: ProgressReporter
) -> dict[AudioFileInfo, list[UtteranceFrames]]:
    """Return the consecutive segments of each readable file."""

    def analyse_segment(samples: Floats, sample_rate: int) -> UtteranceFrames:
        resampled = remove_tones(
            resample(samples, from_rate=sample_rate, to_rate=recipe.sample_rate), recipe.sample_rate
        )
        utterance = analyse_target_utterance(resampled, recipe.sample_rate, recipe.features)
        report.advance(len(samples) / sample_rate)
        return utterance

    report.begin(sum(file.seconds for file in files))
    jobs: list[Future[UtteranceFrames]] = []
    jobs_by_file, seconds = {}, 0.0
    with _open_thread_pool() as pool:
        for file in files:
            first_index = len(jobs)
            with report.catch_file_errors():
                for segment in read_segments(file, input_channel):
                    if len(jobs) >= 2 * _WORKER_COUNT:
                        jobs[-2 * _WORKER_COUNT].result()  # bounds the decoded audio in memory
                    jobs.append(pool.submit(analyse_segment, segment, file.sample_rate))
                    if (seconds := seconds + len(segment) / file.sample_rate) > corpus_loader.MAX_CORPUS_SECONDS:
                        break
                jobs_by_file[file] = jobs[first_index:]
            corpus_loader.validate_corpus_duration(seconds)  # not every header has the duration
        return {file: [job.result() for job in file_jobs] for file, file_jobs in jobs_by_file.items()}


def analyse_file_pairs(
    file_pairs: list[FilePair], recipe: Recipe, *, input_channel: int | None, report: ProgressReporter
) -> dict[FilePair, UtterancePair]:
    """Return the pairs that are readable, hold speech, and are readings of the same sentence."""

    def analyse_file(file: AudioFileInfo) -> AnalysedUtterance | None:
        samples = remove_tones(read_sentence(file, recipe.sample_rate, input_channel), recipe.sample_rate)
        if not (utterance := analyse_utterance(samples, recipe.sample_rate, recipe.features, encoder)):
            report.report_skipped(f"{file.path} has no speech in it")
        return utterance

    def analyse_pair(files: FilePair) -> UtterancePair | None:
        pair = None
        with report.catch_file_errors():
            if (source := analyse_file(files[0])) and (target := analyse_file(files[1])):
                if is_same_sentence(source.alignment_features, target.alignment_features):
                    pair = source, target
                else:
                    names = f"{files[0].path} and {files[1].path}"
                    report.report_skipped(f"{names} do not align, and seem to be different sentences")
        report.advance(files[0].seconds + files[1].seconds)
        return pair

    report.begin(sum(file.seconds for files in file_pairs for file in files))
    encoder = recipe.features.encoder or load_bundled_encoder()
    with _open_thread_pool() as pool:
        results = zip(file_pairs, pool.map(analyse_pair, file_pairs), strict=True)
        return {files: pair for files, pair in results if pair}
