"""Training examples: speech segments with random speed, tempo, formant warp, reverberation, noise and equaliser."""

import dataclasses

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rtvc.nn.front_end import FrontEnd
from rtvc.training.target_analysis import SPEECH_POWER
from scripts.encoder.spectral_targets import SPECTRAL_HOP_LENGTH
from scripts.encoder.teacher import TEACHER_WINDOW_LENGTH, Speaker
from scripts.networks.degradation import Degrader
from scripts.networks.tensor_ops import build_mel_filters, compute_log_mel, interpolate_rows, normalize_rms

_EXAMPLE_LENGTH = 40_960
# Resampling a segment to _EXAMPLE_LENGTH changes its speed. Every length is a fast FFT size.
_SEGMENT_LENGTHS = (36_000, 37_500, 38_880, 40_000, 40_960, 40_960, 42_000, 43_200, 45_000, 46_656)
_HOP_LENGTHS = (132, 146, 160, 160, 176, 196)  # the hop length changes the tempo at constant pitch
_BIN_COUNT = _EXAMPLE_LENGTH // 2 + 1
_CONTENT_DELAY = 320  # samples from the content target's centre to the end of the student's window
SPECTRAL_DELAYS = 208, 48  # likewise for the spectral targets, at normal and at low latency


def interpolate_distillation_targets(
    speaker: Speaker, spectral_targets: Tensor, end_samples: Tensor, speed: float = 1
) -> Tensor:
    """Return the content and spectral targets of the frames that end at `end_samples`, in audio played at `speed`."""
    content = speaker.interpolate_features(end_samples - _CONTENT_DELAY * speed)
    positions = [(end_samples - delay * speed) / SPECTRAL_HOP_LENGTH - 1 for delay in SPECTRAL_DELAYS]
    return torch.cat([content, *(interpolate_rows(spectral_targets, position) for position in positions)], dim=1)


def normalize_level(samples: Tensor) -> Tensor:
    return normalize_rms(samples) * (SPEECH_POWER / 2) ** 0.5


class ExampleGenerator:
    def __init__(
        self,
        speakers: list[Speaker],
        spectral_targets: dict[str, Tensor],
        degrader: Degrader,
        front_end: FrontEnd,
        seed: int,
    ) -> None:
        self.spectral_targets = spectral_targets
        self.speakers = [
            speaker for speaker in speakers if len(speaker.samples) > max(_SEGMENT_LENGTHS) + 2 * TEACHER_WINDOW_LENGTH
        ]
        self.degrader = degrader
        self.front_end, self.random = front_end, np.random.default_rng(seed)
        # An exponent of 0 would sample the speakers uniformly, and 1 in proportion to their duration.
        speaker_weights = np.array([len(speaker.samples) for speaker in self.speakers]) ** 0.6
        self.speaker_probabilities = speaker_weights / speaker_weights.sum()
        self.warped_filters = torch.stack([self._sample_warped_filters() for _ in range(400)])

    def _sample_warped_filters(self) -> Tensor:
        """Return mel filters with randomly warped edges: vocal tract length perturbation."""
        edges = self.front_end.compute_edges_hz()
        warp = self.random.normal(0, 0.05) + np.interp(edges, [0, 700, 2000, 4000], self.random.normal(0, 0.025, 4))
        warped_edges = edges * np.exp(warp * np.interp(edges, [0, 4500, 8000], [1, 1, 0]))
        return build_mel_filters(self.front_end, warped_edges)

    def _sample_segment(self, length: int) -> tuple[Speaker, int]:
        speaker = self.speakers[self.random.choice(len(self.speakers), p=self.speaker_probabilities)]
        start = self.random.integers(TEACHER_WINDOW_LENGTH, len(speaker.samples) - length - TEACHER_WINDOW_LENGTH)
        return speaker, int(start)

    def _generate_example(self, hop_length: int) -> tuple[Tensor, Tensor]:
        length = int(self.random.choice(_SEGMENT_LENGTHS))
        speaker, start = self._sample_segment(length)
        clean = speaker.samples[start : start + length].float()
        spectrum = torch.fft.rfft(clean)
        spectrum = functional.pad(spectrum, (0, _BIN_COUNT - len(spectrum)))  # resamples to _EXAMPLE_LENGTH
        samples = normalize_level(torch.fft.irfft(spectrum))
        speed = length / _EXAMPLE_LENGTH
        end_samples = start + speed * torch.arange(hop_length, _EXAMPLE_LENGTH + 1, hop_length, dtype=torch.float64)
        targets = interpolate_distillation_targets(speaker, self.spectral_targets[speaker.name], end_samples, speed)
        return samples, targets

    def generate_batch(self, batch_size: int) -> tuple[Tensor, Tensor]:
        """Return the inputs, (batch_size, frames, bands), and the targets, (batch_size, frames, target width)."""
        front_end = dataclasses.replace(self.front_end, hop_length=int(self.random.choice(_HOP_LENGTHS)))
        samples, targets = zip(*(self._generate_example(front_end.hop_length) for _ in range(batch_size)), strict=True)
        filters = self.warped_filters[self.random.integers(len(self.warped_filters), size=batch_size)]
        return compute_log_mel(self.degrader.degrade(torch.stack(samples))[0], filters, front_end), torch.stack(targets)
