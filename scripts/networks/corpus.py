"""The training speech as one tensor, with frame-level labels and copies at other playback speeds."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from rtvc.audio_io.discovery import find_recordings
from rtvc.audio_io.reader import read_audio
from rtvc.training.target_analysis import SPEECH_POWER
from scripts.networks.f0_labels import track_f0
from scripts.networks.tensor_ops import HOP_LENGTH, SAMPLE_RATE, compute_power

SPEED_DENOMINATOR = 20
_MIN_SPEAKER_SECONDS = 6
_DENOISER_FLOOR = 0.2
_RESAMPLER_HALF_LENGTH = 32


@dataclass
class Corpus:
    """Frame j is centred on sample j * HOP_LENGTH."""

    samples: Tensor  # (samples,) float16
    boundaries: Tensor  # (speakers + 1,): each speaker's first frame
    weights: Tensor  # (speakers,): sampling probabilities
    log2_f0: Tensor  # (frames,): continuous through unvoiced frames
    voicing: Tensor  # (frames,): from 0 to 1

    def sample_spans(self, row_count: int, frame_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Return random speakers, and for each the first frame of a span of `frame_counts` of that speaker."""
        speakers = torch.multinomial(self.weights, row_count, replacement=True)
        slack = (self.boundaries.diff()[speakers] - frame_counts).clamp(min=0)
        return speakers, self.boundaries[speakers] + (torch.rand(row_count) * slack).long()


def read_recording(path: Path) -> Tensor:
    return torch.from_numpy(read_audio(path, sample_rate=SAMPLE_RATE)[0])


def _read_speaker(directory: Path, max_seconds: float) -> Tensor:
    """Return the speaker's first recordings, each at SPEECH_POWER, as a whole number of hops."""
    parts = [torch.zeros(0)]
    for path in find_recordings([directory]):
        if sum(map(len, parts)) < max_seconds * SAMPLE_RATE:
            samples = read_recording(path)
            frames = (samples - samples.mean()).unfold(0, 2 * HOP_LENGTH, 2 * HOP_LENGTH)
            parts.append(frames.flatten() * (SPEECH_POWER / frames.square().mean(1).quantile(0.85)).sqrt())
    return torch.cat(parts)


def denoise(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Attenuate stationary noise with a smoothed Wiener gain. Return the result and the input's SNR in dB."""
    window = torch.hann_window(512)
    length = len(samples)
    spectra = torch.stft(samples, 512, 128, window=window, return_complex=True)
    powers = compute_power(spectra)
    order = powers.log1p().sum(0).argsort()
    noise = powers[:, order[len(order) // 50 : len(order) // 10 + 1]].mean(1, keepdim=True)
    smoothed = functional.avg_pool2d((powers / (noise + 1e-12))[None], (3, 5), 1, (1, 2))[0]
    gains = (1 - 2 / (smoothed + 1e-9)).clamp(min=_DENOISER_FLOOR)
    snr_db = 10 * torch.log10(powers[6:].mean() / (noise[6:].mean() + 1e-12))
    return torch.istft(spectra * gains, 512, 128, window=window, length=length), snr_db


def load_corpus(directories: list[Path], max_seconds: float) -> Corpus:
    """Each directory holds one speaker, of whom about `max_seconds` are read."""
    parts, speaker_weights = [], []
    for directory in directories:
        if len(recording := _read_speaker(directory, max_seconds)) > _MIN_SPEAKER_SECONDS * SAMPLE_RATE:
            denoised, snr_db = denoise(recording)
            parts.append(denoised)
            # Between equal time for each speaker and for each second, leaning toward clean recordings.
            speaker_weights.append(len(denoised) ** 0.6 * ((snr_db - 15) / 25).clamp(0.2, 1.2))
    samples, weights = torch.cat(parts), torch.stack(speaker_weights)
    frame_counts = torch.tensor([len(part) // HOP_LENGTH for part in parts])
    speaker_indices = torch.repeat_interleave(frame_counts)
    hop_powers = samples.view(-1, HOP_LENGTH).square().mean(1)
    powers = (hop_powers + hop_powers.roll(1)) / 2
    log2_f0, voicing = track_f0(samples, powers / SPEECH_POWER, speaker_indices)
    boundaries = functional.pad(frame_counts.cumsum(0), (1, 0))
    return Corpus(samples.half(), boundaries, weights, log2_f0, voicing)


def change_speed(samples: Tensor, numerator: int) -> Tensor:
    """Play `samples` numerator / SPEED_DENOMINATOR times as fast, by polyphase windowed-sinc interpolation."""
    if numerator == SPEED_DENOMINATOR:
        return samples
    half, cutoff = _RESAMPLER_HALF_LENGTH, 0.97 * min(SPEED_DENOMINATOR / numerator, 1)
    phases = torch.arange(SPEED_DENOMINATOR) * numerator / SPEED_DENOMINATOR
    offsets = torch.arange(-half, half + numerator)[:, None] - phases
    taps = cutoff * torch.sinc(cutoff * offsets) * torch.cos((offsets / half).clamp(-1, 1) * torch.pi / 2) ** 2
    windows = functional.pad(samples, (half, half + numerator)).unfold(0, len(taps), numerator)
    return torch.cat([(chunk.float() @ taps).half().flatten() for chunk in torch.split(windows, 1 << 14)])


class SpeedBank:
    """The corpus at several speeds, end to end. A change of speed moves the formants and the F0 together."""

    def __init__(self, corpus: Corpus, numerators: tuple[int, ...]) -> None:
        copies = [change_speed(corpus.samples, numerator) for numerator in numerators]
        copies = [copy[: len(copy) // HOP_LENGTH * HOP_LENGTH] for copy in copies]
        self.speeds = torch.tensor(numerators, dtype=torch.float64) / SPEED_DENOMINATOR
        self.first_frames = torch.tensor([0, *(len(copy) // HOP_LENGTH for copy in copies)]).cumsum(0)
        self.samples = torch.cat(copies)

    def to_bank_frames(self, corpus_frames: Tensor, speed_indices: Tensor) -> Tensor:
        return self.first_frames[speed_indices] + (corpus_frames / self.speeds[speed_indices]).long()

    def to_corpus_positions(self, bank_frames: Tensor, speed_indices: Tensor) -> Tensor:
        """`bank_frames` may be fractional, in float64."""
        return (bank_frames - self.first_frames[speed_indices]) * self.speeds[speed_indices]
