"""The encoder's content targets: one layer of wav2vec2, mean-normalised per speaker and reduced by PCA."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from torch import Tensor

from rtvc.audio_io.discovery import find_recordings
from rtvc.audio_io.reader import read_audio
from scripts.networks.tensor_ops import SAMPLE_RATE, interpolate_rows

TEACHER_WIDTH = 128  # principal components
TEACHER_WINDOW_LENGTH = 400
_TEACHER_HOP_LENGTH = 320
_MODEL_NAME = "facebook/wav2vec2-base-960h"
_LAYER_COUNT = 5
_HIDDEN_WIDTH = 768
_CHUNK_FRAMES = 400


@dataclass
class Speaker:
    """One speaker's concatenated recordings and their teacher features."""

    name: str
    samples: Tensor  # (samples,) float16
    features: Tensor  # (frames, TEACHER_WIDTH) float16

    def interpolate_features(self, centre_samples: Tensor, frame_offset: int = 0) -> Tensor:
        """Return the features `frame_offset` teacher frames after the windows centred on `centre_samples`."""
        positions = (centre_samples - TEACHER_WINDOW_LENGTH / 2) / _TEACHER_HOP_LENGTH
        return interpolate_rows(self.features, positions + frame_offset)


def _compute_hidden_states(model: torch.nn.Module, samples: Tensor, device: str) -> Tensor:
    """Run `model` on chunks of equal length, so that its kernels are planned once. The last two chunks overlap."""
    frame_count = (len(samples) - TEACHER_WINDOW_LENGTH) // _TEACHER_HOP_LENGTH + 1
    chunk_frames = min(_CHUNK_FRAMES, frame_count)
    chunk_length = (chunk_frames - 1) * _TEACHER_HOP_LENGTH + TEACHER_WINDOW_LENGTH
    states = torch.empty(frame_count, _HIDDEN_WIDTH, dtype=torch.float16)
    for start in [*range(0, frame_count - chunk_frames, chunk_frames), frame_count - chunk_frames]:
        chunk = samples.narrow(0, start * _TEACHER_HOP_LENGTH, chunk_length)
        chunk = (chunk - chunk.mean()) / (chunk.std() + 1e-5)
        states[start : start + chunk_frames] = model(chunk[None].to(device, torch.bfloat16)).last_hidden_state[0]
    return states


@torch.no_grad()
def extract_teacher_features(speech_directory: Path, device: str) -> list[Speaker]:
    """Return one `Speaker` for each directory under `speech_directory` that contains recordings."""
    from transformers import Wav2Vec2Model

    model = Wav2Vec2Model.from_pretrained(_MODEL_NAME, num_hidden_layers=_LAYER_COUNT).to(device, torch.bfloat16).eval()
    paths_by_directory = defaultdict(list)
    for path in find_recordings([speech_directory]):
        paths_by_directory[path.parent].append(path)
    speakers, covariance = [], torch.zeros(_HIDDEN_WIDTH, _HIDDEN_WIDTH, dtype=torch.float64)
    for directory, paths in track(paths_by_directory.items(), "Extracting teacher features"):
        samples = torch.from_numpy(np.concatenate([read_audio(path, sample_rate=SAMPLE_RATE)[0] for path in paths]))
        states = _compute_hidden_states(model, samples, device).float()
        states -= states.mean(dim=0)
        covariance += states[::4].T @ states[::4]
        speakers.append(Speaker(directory.name, samples.half(), states.half()))
    principal_axes = torch.linalg.eigh(covariance).eigenvectors[:, -TEACHER_WIDTH:].flip(1).float()
    projections = [speaker.features.float() @ principal_axes for speaker in speakers]
    standard_deviation = torch.cat(projections).std()
    for speaker, features in zip(speakers, projections, strict=True):
        speaker.features = (features / standard_deviation).half()
    return speakers
