"""The public training function: read, select the target's speech, fit, and record the provenance."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from rtvc.core.errors import RtvcError
from rtvc.core.progress import ProgressReporter
from rtvc.core.version import VERSION
from rtvc.settings.schema import TrainingOptions
from rtvc.training.corpus_analysis import analyse_file_pairs, analyse_files
from rtvc.training.corpus_loader import AudioFileInfo, AudioInputs, pair_files_by_stem, probe_audio_files
from rtvc.training.dictionary_filling import remove_filled_exemplars
from rtvc.training.recipes import choose_recipe, derive_extension_recipe
from rtvc.training.speech_selection import Selection, select_pairs, select_utterances
from rtvc.training.voice_fitting import fit_paired_voice, fit_unpaired_voice
from rtvc.voice.metadata import VOICE_RATES, TrainingRecord
from rtvc.voice.model import Voice, resolve_voice

MIN_SPEECH_SECONDS = 1.5  # a clip of 3 s, with its pauses, has more


def _choose_sample_rate(files: list[AudioFileInfo], max_rate: int) -> int:
    """Return the lowest voice rate that holds the bandwidth of most of the audio."""
    rates, total_seconds = [rate for rate in VOICE_RATES if rate <= max_rate], sum(file.seconds for file in files)
    return next(
        (r for r in rates if 2 * sum(f.seconds for f in files if f.sample_rate <= r) > total_seconds), rates[-1]
    )


def _validate_speech_duration(selection: Selection, files: list[AudioFileInfo], *, is_extension: bool) -> None:
    seconds = selection.speech_seconds
    if seconds >= MIN_SPEECH_SECONDS or (is_extension and seconds):
        return
    names = ", ".join(str(file.path) for file in files[:2]) or "the recordings"
    names += f" and {len(files) - 2} more" if len(files) > 2 else ""
    if is_extension and selection.has_duplicates:
        raise RtvcError(f"the voice already has the speech in {names}. Give new recordings.")
    raise RtvcError(f"found {seconds:.2g} s of usable speech in {names}. Give 3 s or more; five minutes is best.")


def _add_provenance(voice: Voice, selection: Selection, options: TrainingOptions, base: Voice | None) -> Voice:
    base_count = base.metadata.training.recording_count if base and base.metadata.training else 0
    record = TrainingRecord(
        VERSION, options.to_dict(), base_count + selection.recording_count, selection.speaker_seconds
    )
    base_fingerprints = [base.fingerprints] if base and base.fingerprints is not None else []
    return dataclasses.replace(
        voice,
        metadata=dataclasses.replace(voice.metadata, training=record),
        fingerprints=np.concatenate(base_fingerprints + selection.fingerprints),
    )


def train_voice(
    target: AudioInputs,
    source: AudioInputs | None = None,
    *,
    extend: Voice | str | Path | None = None,
    about: str = "",
    report: ProgressReporter | None = None,
    **options: Any,
) -> Voice:
    """Return a paired voice if `source` is given, and otherwise an any-speaker one.

    Each side is a file, a directory or (samples, sample_rate), or a list of those. `options` are the fields of
    `TrainingOptions`. Without a `report`, an unreadable file raises RtvcError, and audio that is left out warns.
    """
    settings, report = TrainingOptions().replace_validated(options), report or ProgressReporter()
    if not isinstance(about, str):
        raise RtvcError(f"'about' is {about!r:.60}, but must be text.")
    base = None if extend is None else resolve_voice(extend)
    if base and base.parents:
        raise RtvcError("a blend cannot be extended. Extend one of its voices, and blend them again.")
    base = base and remove_filled_exemplars(base)
    about = about or (base.metadata.about if base else "")
    is_paired, target_files = isinstance(source, np.ndarray) or bool(source), probe_audio_files(target, report)
    if base:
        recipe = derive_extension_recipe(base, settings, paired=is_paired)
    else:
        recipe = choose_recipe(
            settings, paired=is_paired, sample_rate=_choose_sample_rate(target_files, settings.sample_rate)
        )
    if source is not None and is_paired:
        file_pairs = pair_files_by_stem(probe_audio_files(source, report), target_files, report)
        analysed_pairs = analyse_file_pairs(file_pairs, recipe, input_channel=settings.input_channel, report=report)
        pairs, selection = select_pairs(
            analysed_pairs, settings, hop_ms=recipe.features.hop_ms, base=base, report=report
        )
        _validate_speech_duration(selection, target_files, is_extension=bool(base))
        voice = fit_paired_voice(pairs, recipe, about=about, base=base)
    else:
        segments = analyse_files(target_files, recipe, input_channel=settings.input_channel, report=report)
        utterances, selection = select_utterances(segments, settings, base=base, report=report)
        _validate_speech_duration(selection, target_files, is_extension=bool(base))
        voice = fit_unpaired_voice(utterances, recipe, about=about, base=base)
    return _add_provenance(voice, selection, settings, base)
