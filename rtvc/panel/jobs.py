"""The panel's CPU-heavy jobs. Each runs in a child process, and takes its ProgressReporter first.

A job can be killed at any point, so it writes to a temporary directory, and the server installs its result.
"""

import zipfile
from pathlib import Path
from typing import Any

from rtvc.audio_io.reader import read_audio_prefix
from rtvc.audio_io.writer import write_audio
from rtvc.conversion.batch import convert_files
from rtvc.conversion.converter import convert
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.core.progress import ProgressReporter, format_duration_advice
from rtvc.panel.limits import MAX_CLIP_SECONDS
from rtvc.training.corpus_loader import probe_audio_files
from rtvc.training.prompts import Prompt, PromptList, validate_and_save_recording
from rtvc.training.trainer import train_voice
from rtvc.voice.model import Voice, load_voice
from rtvc.voice.takes import TakeStore

type Clip = tuple[Floats, int]


def convert_preview(
    report: ProgressReporter, clip: Path | Clip, voice: str, options: dict[str, Any], output_directory: Path
) -> None:
    """Write before.wav and after.wav."""
    samples, sample_rate = read_audio_prefix(clip, MAX_CLIP_SECONDS) if isinstance(clip, Path) else clip
    converted = convert(load_voice(voice), samples, sample_rate, **options)
    write_audio(output_directory / "before.wav", [samples], sample_rate=sample_rate)
    write_audio(output_directory / "after.wav", [converted], sample_rate=sample_rate)


def convert_upload(
    report: ProgressReporter, voice: str, input_directory: Path, output_directory: Path, options: dict[str, Any]
) -> tuple[Path, str]:
    """Return the file to download, which is a ZIP archive if there are several outputs, and a summary."""
    results = convert_files(voice, input_directory, output_directory / "converted", report=report, **options)
    outputs = [result.output for result in results if result.status != "failed"]
    if not outputs:
        raise RtvcError("no file could be converted.")
    summary = f"Converted {len(outputs)} of {len(results)} with the voice {Path(voice).name.removesuffix('.rtvc')}."
    if len(outputs) == 1:
        return outputs[0], summary
    with zipfile.ZipFile(archive_path := output_directory / "converted.zip", "w") as archive:
        for output in outputs:
            archive.write(output, output.relative_to(output_directory / "converted"))
            output.unlink()
    return archive_path, summary


def validate_voice_file(report: ProgressReporter, path: Path) -> None:
    load_voice(path)


def copy_voice(report: ProgressReporter, voice: str, output_path: Path) -> None:
    load_voice(voice).save(output_path)


def _save_voice(voice: Voice, output_path: Path) -> str:
    voice.save(output_path)
    speech_seconds = voice.metadata.speech_seconds
    return f"It has {speech_seconds:.0f} s of speech. {format_duration_advice(speech_seconds)}"


def train_from_files(
    report: ProgressReporter, output_path: Path, base_path: Path | None, files: list[Path], speaker: int | None
) -> str:
    base_voice = load_voice(base_path) if base_path else None
    return _save_voice(train_voice(files, extend=base_voice, report=report, speaker=speaker), output_path)


def train_from_takes(
    report: ProgressReporter, output_path: Path, base_path: Path | None, name: str, paired: bool
) -> str:
    store = TakeStore(name)
    prompt_list = PromptList(name, store.target_directory if paired else None, report)
    if not base_path:
        return _save_voice(prompt_list.train(report), output_path)
    trained_time_ns = store.get_trained_time_ns(base_path)
    return _save_voice(
        prompt_list.train(report, extend=load_voice(base_path), newer_than_ns=trained_time_ns), output_path
    )


def prepare_prompts(
    report: ProgressReporter, name: str, paired: bool, new_targets: list[Path], output_directory: Path
) -> list[tuple[Path, str, Path | None]]:
    """Return the fields of each Prompt. Each target sentence is also written as INDEX.wav, which any browser plays."""
    store = TakeStore(name)
    if new_targets:
        if not (readable_files := probe_audio_files(new_targets, report)):
            raise RtvcError("none of those files is a readable recording. Choose another folder.")
        store.replace_targets([file.path for file in readable_files])
    entries: list[tuple[Path, str, Path | None]] = []
    for prompt in PromptList(name, store.target_directory if paired else None, report).prompts:
        with report.catch_file_errors():
            if prompt.reference_recording:
                samples, sample_rate = read_audio_prefix(prompt.reference_recording, MAX_CLIP_SECONDS)
                write_audio(output_directory / f"{len(entries)}.wav", [samples], sample_rate=sample_rate)
            entries.append((prompt.take_path, prompt.text, prompt.reference_recording))
    if not entries:
        raise RtvcError("none of the target's sentences is readable. Choose another folder.")
    return entries


def validate_take(report: ProgressReporter, output_path: Path, reference_recording: Path | None, clip: Clip) -> None:
    if defect := validate_and_save_recording(Prompt(output_path, "", reference_recording), *clip):
        raise RtvcError(defect)
