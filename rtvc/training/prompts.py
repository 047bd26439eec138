"""Training a voice at the microphone: the prompts, and the validation of each take."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtvc.audio_io.writer import write_audio
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.core.paths import SENTENCES_PATH
from rtvc.core.progress import ProgressReporter
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.resampling import resample
from rtvc.settings.schema import TrainingOptions
from rtvc.training import alignment
from rtvc.training.corpus_loader import index_by_stem, probe_audio_files, read_sentence
from rtvc.training.parallel_corpus import analyse_utterance
from rtvc.training.recipes import choose_recipe, load_bundled_encoder
from rtvc.training.trainer import train_voice
from rtvc.voice.model import Voice
from rtvc.voice.takes import TakeStore

_CLIPPING_LEVEL = 0.985
_MAX_CLIPPED_FRACTION = 0.001
_MIN_PEAK_LEVEL = 0.005
_MIN_SPEECH_FRAMES = 50


@dataclass(frozen=True)
class Prompt:
    take_path: Path  # exists once the prompt is recorded
    text: str  # the sentence to read, or the stem of `reference_recording`
    reference_recording: Path | None = None  # the target's sentence, to repeat


class PromptList:
    """The bundled sentences, for an any-speaker voice; or the sentences in `target`, for a paired voice."""

    def __init__(self, name: str, target: Path | None = None, report: ProgressReporter | None = None) -> None:
        store = TakeStore(name)
        store.retire_orphaned_takes()
        self.directory = store.get_take_directory(paired=target is not None)
        if target:
            paths = [
                file.path for file in index_by_stem(probe_audio_files(target, report or ProgressReporter())).values()
            ]
            self.prompts = [Prompt(self.directory / f"{path.stem}.wav", path.stem, path) for path in paths]
        else:
            sentences = enumerate(SENTENCES_PATH.read_text("utf-8").splitlines(), 1)
            self.prompts = [Prompt(self.directory / f"{number:02}.wav", text) for number, text in sentences]

    def list_recorded(self) -> list[Prompt]:
        return [prompt for prompt in self.prompts if prompt.take_path.exists()]

    def train(self, report: ProgressReporter, *, extend: Voice | None = None, newer_than_ns: int = 0) -> Voice:
        """Train on the takes modified after the Unix time `newer_than_ns`, adding them to `extend` if it is given."""
        prompts = [prompt for prompt in self.list_recorded() if prompt.take_path.stat().st_mtime_ns > newer_than_ns]
        if not prompts:
            raise RtvcError(f"there are no {'new ' if extend else ''}takes to train on. Record some sentences first.")
        takes = [prompt.take_path for prompt in prompts]
        references = [prompt.reference_recording for prompt in prompts if prompt.reference_recording]
        return train_voice(references or takes, takes if references else None, extend=extend, report=report)


def _find_take_defect(prompt: Prompt, samples: Floats, sample_rate: int) -> str:
    if (np.abs(samples) > _CLIPPING_LEVEL).mean() > _MAX_CLIPPED_FRACTION:
        return "That was clipped. Lower the microphone's level or move back, and say it again."
    spec, encoder = (
        choose_recipe(TrainingOptions(), paired=True, sample_rate=ANALYSIS_RATE).features,
        load_bundled_encoder(),
    )
    analysis_samples = resample(samples, from_rate=sample_rate, to_rate=ANALYSIS_RATE)
    take = analyse_utterance(analysis_samples, ANALYSIS_RATE, spec, encoder)
    if np.ptp(samples) < 2 * _MIN_PEAK_LEVEL or not take or take.speech_mask.sum() < _MIN_SPEECH_FRAMES:
        return "That was silent. Check the microphone, and say it again."
    if prompt.reference_recording:
        [file] = probe_audio_files(prompt.reference_recording, ProgressReporter())
        reference = analyse_utterance(read_sentence(file, ANALYSIS_RATE, None), ANALYSIS_RATE, spec, encoder)
        if reference and not alignment.is_same_sentence(take.alignment_features, reference.alignment_features):
            return "That did not sound like the same sentence. Listen, and say it again."
    return ""


def validate_and_save_recording(prompt: Prompt, samples: Floats, sample_rate: int) -> str:
    """Save a valid take to `prompt.take_path` and return "". For an invalid one, return the defect and its remedy."""
    if not (defect := _find_take_defect(prompt, samples, sample_rate)):
        write_audio(prompt.take_path, [samples], sample_rate=sample_rate)
    return defect
