"""Scores voices against recordings of their target, on one alignment."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtvc.conversion.solver_factory import SolverFactory
from rtvc.core.array_types import Doubles, Floats
from rtvc.core.errors import RtvcError
from rtvc.core.progress import ProgressReporter
from rtvc.core.version import VERSION
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.resampling import resample
from rtvc.evaluation import metrics
from rtvc.evaluation.results import Evaluation, Intervals, Scores, UtteranceResult, VoiceResult
from rtvc.evaluation.tracing import ConversionTrace, trace_conversion
from rtvc.exemplar.quantization import quantize_log_magnitudes
from rtvc.settings.schema import FileSettings, TrainingOptions
from rtvc.training.band_features import HOP_MS, compute_log_bands
from rtvc.training.corpus_loader import AudioFileInfo, AudioInputs, pair_files_by_stem, probe_audio_files, read_sentence
from rtvc.training.fingerprints import Fingerprints, compute_fingerprints, find_known_recordings
from rtvc.training.speech_detection import detect_speech
from rtvc.training.target_analysis import normalize_and_pad
from rtvc.vocoder.analysis import VocoderParameters, analyse_recording
from rtvc.voice.library import find_voice
from rtvc.voice.model import Voice, resolve_voice

type VoiceInput = Voice | str | Path


class UtteranceAudio(NamedTuple):
    """The signals of one scored utterance, all at `sample_rate`."""

    sample_rate: int
    source: Floats
    target: Floats
    traces: list[ConversionTrace]  # for each voice


class _ScoredUtterance(NamedTuple):
    files: tuple[AudioFileInfo, AudioFileInfo]
    sums: list[metrics.ErrorSums]  # unconverted, then each voice
    fingerprints: list[Fingerprints]  # of the source and the target


def _analyse_waveform(samples: Floats, sample_rate: int) -> VocoderParameters:
    padded = normalize_and_pad(resample(samples, from_rate=sample_rate, to_rate=ANALYSIS_RATE), ANALYSIS_RATE)
    return analyse_recording(padded, sample_rate=ANALYSIS_RATE, hop_ms=HOP_MS, lookahead_ms=0)


def _fingerprint_speech(file: AudioFileInfo, parameters: VocoderParameters) -> Fingerprints:
    if not (speech_mask := detect_speech(parameters.f0, parameters.powers, hop_ms=HOP_MS)).any():
        raise RtvcError(f"{file.path} has no voiced speech in it. Record it again, or remove it.")
    return compute_fingerprints(compute_log_bands(quantize_log_magnitudes(parameters.envelopes)), speech_mask)


def _score_utterance(
    files: tuple[AudioFileInfo, AudioFileInfo], factories: list[SolverFactory], settings: FileSettings
) -> tuple[_ScoredUtterance, UtteranceAudio]:
    rate = max(file.sample_rate for file in files)
    source_samples, target_samples = (read_sentence(file, rate, settings.input_channel) for file in files)
    source, target = _analyse_waveform(source_samples, rate), _analyse_waveform(target_samples, rate)
    fingerprints = [_fingerprint_speech(files[0], source), _fingerprint_speech(files[1], target)]
    options = settings.get_converter_options()
    traces = [
        trace_conversion(f.voice, source_samples, rate, solver=f, max_activations=16, **options) for f in factories
    ]
    alignment, conversions = (
        metrics.align_loud_frames(source, target),
        [_analyse_waveform(t.samples, rate) for t in traces],
    )
    sums = [metrics.compute_error_sums(scored, target, alignment) for scored in (source, *conversions)]
    return _ScoredUtterance(files, sums, fingerprints), UtteranceAudio(rate, source_samples, target_samples, traces)


def _round_score(value: float, column: int) -> Any:
    return None if np.isnan(value) else round(float(value), 3) if column < 2 else round(float(value))


def _build_scores(totals: Doubles) -> Scores:
    return Scores(*(_round_score(value, column) for column, value in enumerate(metrics.compute_scores(totals))))


def _build_intervals(resampled: Doubles, utterance_count: int) -> Intervals:
    def compute_interval(column: int) -> Any:
        values = resampled[~np.isnan(resampled[:, column]), column]
        if utterance_count < 2 or not len(values):
            return None
        return tuple(_round_score(bound, column) for bound in np.percentile(values, [2.5, 97.5]))

    return Intervals(*map(compute_interval, range(resampled.shape[1])))


def _identify_voice(voice: VoiceInput, index: int) -> tuple[str, str | None]:
    """Return the voice's name and its file's SHA-256."""
    if isinstance(voice, Voice):
        return f"voice {index + 1}", None
    with (path := find_voice(voice)).open("rb") as file:
        return path.stem, hashlib.file_digest(file, "sha256").hexdigest()


def _list_training_utterances(voice: Voice, utterances: list[_ScoredUtterance]) -> list[str] | None:
    if voice.fingerprints is None:
        return None
    known = find_known_recordings([codes for u in utterances for codes in u.fingerprints], voice.fingerprints)
    return [u.files[0].path.stem for index, u in enumerate(utterances) if known[2 * index] or known[2 * index + 1]]


def evaluate(
    voices: VoiceInput | Sequence[VoiceInput],
    source: AudioInputs,
    target: AudioInputs,
    *,
    seed: int = 0,
    sparsity: float | None = None,
    iterations: int | None = None,
    report: ProgressReporter | None = None,
    audio_observer: Callable[[UtteranceAudio], None] | None = None,
    **options: Any,
) -> Evaluation:
    """Convert each source recording with each voice, and score it against the target recording of the same name.

    `seed` seeds the bootstrap. `sparsity` and `iterations` override the voices' solver settings. `options` are those
    of `Converter` and `input_channel`; the gate is always off. `audio_observer` receives each scored utterance.
    """
    overrides = TrainingOptions().replace_validated({"seed": seed, "sparsity": sparsity, "iterations": iterations})
    solver_changes = {
        key: value for key in ("sparsity", "iterations") if (value := getattr(overrides, key)) is not None
    }
    settings, report = FileSettings().replace_validated(options | {"gate": False}), report or ProgressReporter()
    if not (voice_inputs := list(voices) if isinstance(voices, list | tuple) else [voices]):
        raise RtvcError("'voices' is empty. Give a voice, or a list of voices.")
    factories = [
        SolverFactory(
            dataclasses.replace(voice, solver=dataclasses.replace(voice.solver, **solver_changes)), settings.solver
        )
        for voice in map(resolve_voice, voice_inputs)  # type: ignore[arg-type]
    ]
    sources, targets = probe_audio_files(source, report), probe_audio_files(target, report)
    is_single_pair = len(sources) == len(targets) == 1
    file_pairs = [(sources[0], targets[0])] if is_single_pair else pair_files_by_stem(sources, targets, report)
    report.begin(sum(files[0].seconds for files in file_pairs), final_fraction=1)
    utterances = []
    for files in file_pairs:
        with report.catch_file_errors():
            utterance, audio = _score_utterance(files, factories, settings)
            utterances.append(utterance)
            if audio_observer:
                audio_observer(audio)
        report.advance(files[0].seconds)
    if not utterances:
        raise RtvcError("no pair of recordings could be read, so there is nothing to score.")

    count = len(utterances)
    sums = np.array([utterance.sums for utterance in utterances]).swapaxes(0, 1)  # (1 + voices, utterances, 6)
    resampled = [metrics.resample_scores(system_sums, seed=overrides.seed) for system_sums in sums]
    voice_results = [
        VoiceResult(
            *_identify_voice(voice_input, index),  # type: ignore[arg-type]
            metadata=dataclasses.asdict(factory.voice.metadata),
            solver=dataclasses.asdict(factory.voice.solver),
            scores=_build_scores(sums[index + 1].sum(axis=0)),
            intervals=_build_intervals(resampled[index + 1], count),
            difference_intervals=_build_intervals(resampled[index + 1] - resampled[1], count) if index else None,
            training_utterances=_list_training_utterances(factory.voice, utterances),
        )
        for index, (voice_input, factory) in enumerate(zip(voice_inputs, factories, strict=True))
    ]
    for result in voice_results:
        if result.training_utterances:
            report.report_notice(
                f"{len(result.training_utterances)} of the {count} utterances trained '{result.name}', such as "
                f"{result.training_utterances[0]}, so its scores are optimistic. Give utterances that did not."
            )
    return Evaluation(
        sentences=count,
        converted=voice_results[0].scores,
        unconverted=_build_scores(sums[0].sum(axis=0)),
        unconverted_intervals=_build_intervals(resampled[0], count),
        voices=voice_results,
        utterances=list(map(_build_utterance_result, utterances)),
        settings={key: value for key, value in settings.to_dict().items() if key != "voice"} | {"seed": overrides.seed},
        version=VERSION,
    )


def _build_utterance_result(utterance: _ScoredUtterance) -> UtteranceResult:
    source_path, target_path = (file.path for file in utterance.files)
    unconverted, *converted = (_build_scores(np.array(sums)) for sums in utterance.sums)
    frame_count = utterance.sums[0].frame_count
    return UtteranceResult(source_path.stem, str(source_path), str(target_path), frame_count, converted, unconverted)
