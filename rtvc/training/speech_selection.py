"""Decides which frames of the recordings train the voice: not music, not another speaker, and not a duplicate."""

from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Bools, Floats, Ints
from rtvc.core.errors import RtvcError
from rtvc.core.progress import ProgressReporter
from rtvc.exemplar.quantization import quantize_log_magnitudes
from rtvc.settings.schema import TrainingOptions
from rtvc.training.band_features import FRAME_RATE, HOP_MS, compute_log_bands
from rtvc.training.corpus_analysis import FilePair
from rtvc.training.corpus_loader import AudioFileInfo
from rtvc.training.diarization import compute_similarities, label_speakers, sum_by_label
from rtvc.training.fingerprints import Fingerprints, compute_fingerprints, find_known_frames, find_known_recordings
from rtvc.training.music_detection import compute_speech_scores, detect_music
from rtvc.training.parallel_corpus import AnalysedUtterance, UtterancePair
from rtvc.training.speaker_embedding import compute_frame_embeddings
from rtvc.training.target_analysis import PADDING_MS
from rtvc.training.utterance import UtteranceFrames
from rtvc.voice.model import Voice

_MAX_BASE_FRAMES = 10_000
_MIN_BASE_SIMILARITY = 0.45


class Selection(NamedTuple):
    speech_seconds: float
    recording_count: int
    speaker_seconds: list[float]  # of every speaker found, most first
    fingerprints: list[Fingerprints]
    has_duplicates: bool


def _match_base_speaker(sums: Floats, seconds: list[float], base: Voice) -> Bools:
    """Return, for each speaker's summed embedding, whether it is the speaker of `base`."""
    codes = base.exemplars.codes
    sampled = np.concatenate(np.array_split(codes, len(codes) // 500 + 1)[:: len(codes) // _MAX_BASE_FRAMES + 1])
    base_sum = compute_frame_embeddings(compute_log_bands(sampled)).sum(axis=0)
    frame_counts = [len(sampled), *(FRAME_RATE * s for s in seconds)]
    return np.asarray(compute_similarities(np.vstack([base_sum, sums]), frame_counts)[0, 1:] > _MIN_BASE_SIMILARITY)


def _create_other_person_error() -> RtvcError:
    return RtvcError(
        "the recordings sound like another person than the voice to extend. "
        "Train a new voice, or use the all-speakers option to add them anyway."
    )


class _Timeline:
    """The frames of all segments, concatenated, and which of them are still selected."""

    def __init__(self, segments: dict[AudioFileInfo, list[UtteranceFrames]], report: ProgressReporter) -> None:
        self.files, self._report = list(segments), report
        self.utterances = [utterance for parts in segments.values() for utterance in parts]
        self.log_bands = [compute_log_bands(utterance.codes) for utterance in self.utterances]
        self._lengths = [len(bands) for bands in self.log_bands]
        self.mask = np.concatenate([utterance.speech_mask for utterance in self.utterances])
        segment_files = [index for index, parts in enumerate(segments.values()) for _ in parts]
        self.file_indices = np.repeat(segment_files, self._lengths)
        segment_starts = [
            np.cumsum([0] + [len(utterance.codes) - 2 * PADDING_MS // HOP_MS for utterance in parts[:-1]])
            for parts in segments.values()
        ]
        offsets = zip(np.concatenate(segment_starts), self._lengths, strict=True)
        self._file_frames = np.concatenate([start + np.arange(length) for start, length in offsets])

    def split_mask(self) -> list[Bools]:
        return np.split(self.mask, np.cumsum(self._lengths)[:-1])

    def compute_fingerprints(self) -> list[Fingerprints]:
        return list(map(compute_fingerprints, self.log_bands, self.split_mask(), strict=True))

    def find_known_rows(self, reference: Fingerprints | None) -> Ints:
        masks = find_known_frames(self.compute_fingerprints(), reference)
        return np.flatnonzero(self.mask & np.concatenate([m[:n] for m, n in zip(masks, self._lengths, strict=True)]))

    def describe_rows(self, rows: Ints) -> str:
        """Return the duration of `rows`, and where a user can hear their longest run."""
        longest_run = max(np.split(rows, np.flatnonzero(np.diff(rows) > FRAME_RATE) + 1), key=len)
        minutes, seconds = divmod(int(self._file_frames[longest_run[0]]) // FRAME_RATE, 60)
        path = self.files[self.file_indices[longest_run[0]]].path
        return f"{max(len(rows) / FRAME_RATE, 1):.0f} s, as at {minutes}:{seconds:02} in {path}"

    def exclude_rows(self, rows: Ints, description: str) -> None:
        if len(rows):
            self._report.report_skipped(f"{description} ({self.describe_rows(rows)})")
            self.mask[rows] = False


def _exclude_music(timeline: _Timeline) -> None:
    scores = map(
        compute_speech_scores,
        timeline.log_bands,
        (utterance.target_f0 for utterance in timeline.utterances),
        strict=True,
    )
    if len(rows := np.flatnonzero(timeline.mask)):
        file_start_mask = np.diff(timeline.file_indices[rows], prepend=-1) > 0
        music_mask = detect_music(np.concatenate(list(scores))[rows], file_start_mask)
        timeline.exclude_rows(
            rows[music_mask], "audio that sounds like music or noise, which the keep-music option keeps"
        )


def _exclude_other_speakers(timeline: _Timeline, options: TrainingOptions, base: Voice | None) -> list[float]:
    """Return the seconds of each speaker."""
    if not len(rows := np.flatnonzero(timeline.mask)):
        return []
    masked = zip(timeline.log_bands, timeline.split_mask(), strict=True)
    embeddings = np.concatenate([compute_frame_embeddings(bands)[mask] for bands, mask in masked])
    labels = label_speakers(embeddings, np.diff(rows, prepend=-2) > 1, timeline.file_indices[rows])
    seconds: list[float] = (np.bincount(labels) / FRAME_RATE).tolist()
    if options.all_speakers:
        return seconds
    if (number := options.speaker or 1) > len(seconds):
        raise RtvcError(f"'speaker' is {number}, but the recordings have only {len(seconds)}. Choose a lower number.")
    selected_mask = np.arange(len(seconds)) == number - 1
    if base:
        matches = _match_base_speaker(sum_by_label(embeddings, labels), seconds, base)
        if not (selected_mask := matches & selected_mask if options.speaker else matches).any():
            raise _create_other_person_error()
    for index in np.flatnonzero(~selected_mask):
        description = f"speaker {index + 1} of {len(seconds)}" + (
            "" if base else ", whom the speaker option can choose"
        )
        timeline.exclude_rows(rows[labels == index], description)
    return seconds


def select_utterances(
    segments: dict[AudioFileInfo, list[UtteranceFrames]],
    options: TrainingOptions,
    *,
    base: Voice | None,
    report: ProgressReporter,
) -> tuple[list[UtteranceFrames], Selection]:
    """Return the segments that have selected speech, with their speech masks narrowed to it."""
    for file in [file for file, parts in segments.items() if not any(part.speech_mask.any() for part in parts)]:
        report.report_skipped(f"{file.path} has no speech in it")
        segments = {other: parts for other, parts in segments.items() if other is not file}
    if not segments:
        return [], Selection(0, 0, [], [], False)
    timeline = _Timeline(segments, report)
    if not options.keep_music:
        _exclude_music(timeline)
    speaker_seconds = _exclude_other_speakers(timeline, options, base)
    known_rows = timeline.find_known_rows(base.fingerprints) if base else np.zeros(0, np.int64)
    timeline.exclude_rows(known_rows, "speech that the voice already has")
    utterances = []
    for utterance, mask in zip(timeline.utterances, timeline.split_mask(), strict=True):
        if (mask & (utterance.target_f0 > 0)).any():
            utterances.append(utterance._replace(speech_mask=mask))
        else:
            mask[:] = False
    recording_count = len(np.unique(timeline.file_indices[timeline.mask]))
    fingerprints = [codes for codes in timeline.compute_fingerprints() if codes.any()]
    seconds = int(timeline.mask.sum()) / FRAME_RATE
    return utterances, Selection(seconds, recording_count, speaker_seconds, fingerprints, bool(len(known_rows)))


def select_pairs(
    pairs: dict[FilePair, UtterancePair],
    options: TrainingOptions,
    *,
    hop_ms: int,
    base: Voice | None,
    report: ProgressReporter,
) -> tuple[list[UtterancePair], Selection]:
    """Pairs are single sentences that align, so only an extension can have duplicates or another target speaker."""

    def compute_bands(utterance: AnalysedUtterance) -> Floats:
        return compute_log_bands(quantize_log_magnitudes(utterance.parameters.envelopes[::step]))

    if (options.speaker or 1) > 1:
        raise RtvcError(f"'speaker' is {options.speaker}, but a paired voice has one target speaker. Omit it.")
    step = HOP_MS // hop_ms
    fingerprints = [
        compute_fingerprints(compute_bands(side), side.speech_mask[::step]) for pair in pairs.values() for side in pair
    ]
    known = find_known_recordings(fingerprints, base.fingerprints if base else None)
    selected, selected_fingerprints = [], []
    for index, (files, pair) in enumerate(pairs.items()):
        if known[2 * index] and known[2 * index + 1]:
            report.report_skipped(f"the voice already has {files[0].path} and {files[1].path}")
        else:
            selected.append(pair)
            selected_fingerprints += fingerprints[2 * index : 2 * index + 2]
    seconds = sum(int(source.speech_mask.sum()) for source, _ in selected) * hop_ms / 1000
    if base and selected and not options.all_speakers:
        target_sum = np.sum(
            [compute_frame_embeddings(compute_bands(target)).sum(axis=0) for _, target in selected], axis=0
        )
        if not _match_base_speaker(target_sum[None], [seconds], base)[0]:
            raise _create_other_person_error()
    return selected, Selection(seconds, len(selected), [seconds], selected_fingerprints, len(selected) < len(pairs))
