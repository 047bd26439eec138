"""Synthetic background sounds and room responses. Each generator returns (row_count, length) at any level."""

import torch
from torch import Tensor
from torch.nn import functional

from scripts.networks.tensor_ops import (
    NEPERS_PER_DB,
    SAMPLE_RATE,
    normalize_rms,
    sample_equalizers,
    sample_log_uniform,
    sample_mask,
    sample_smooth_curves,
    sample_uniform,
)

_ROOM_LENGTH = 12_000


def _convolve_circularly(a: Tensor, b: Tensor) -> Tensor:
    return torch.fft.irfft(torch.fft.rfft(a) * torch.fft.rfft(b, a.shape[-1]))


def generate_textures(row_count: int, length: int) -> Tensor:
    """Noise under a random time-frequency gain: fans, traffic, rain, rustling."""
    window, parts = torch.hann_window(256), []
    for chunk in torch.split(torch.randn(row_count, length), 4):
        spectra = torch.stft(chunk, 256, 64, window=window, return_complex=True)
        knots = torch.randn(len(chunk), 1, int(sample_log_uniform(1, 100)), int(sample_log_uniform(2, 500)))
        gains = functional.interpolate(knots, spectra.shape[1:], mode="bilinear")[:, 0]
        depths = 1.4 * torch.rand(len(chunk), 1, 1) ** 1.5
        parts.append(torch.istft(spectra * (gains * depths).exp(), 256, 64, window=window, length=length))
    return torch.cat(parts)


def generate_impacts(row_count: int, length: int) -> Tensor:
    """Decaying resonant bursts, from sparse (keys, clicks, knocks) to dense (crackle, drops)."""
    seconds, total = torch.arange(3200) / SAMPLE_RATE, torch.zeros(row_count, length)
    rates = torch.where(sample_mask(0.7, row_count), 1, 40) * sample_log_uniform(0.7, 4, row_count, 1)
    for _ in range(4):
        hz = sample_log_uniform(90, 6000, row_count, 4, 1) * (1 + sample_uniform(0, 3, row_count, 4, 1) ** 2 * seconds)
        decays = torch.exp(-seconds / sample_log_uniform(0.001, 0.025, row_count, 5, 1))
        modes = torch.cat([torch.sin(2 * torch.pi * hz * seconds), torch.randn(row_count, 1, len(seconds))], 1)
        burst = (modes * decays * torch.randn(row_count, 5, 1)).sum(1)
        impulses = (torch.rand(row_count, length) < rates / SAMPLE_RATE) * (0.6 * torch.randn(row_count, length)).exp()
        total += _convolve_circularly(impulses, burst)
    return normalize_rms(total) + torch.randn(row_count, length) * sample_log_uniform(1e-3, 0.2, row_count, 1)


def generate_hum(row_count: int, length: int) -> Tensor:
    """Steady harmonic tones: mains buzz, motors and whine."""
    mains = torch.tensor([50.0, 60, 100, 120])[torch.randint(4, (row_count, 1))]
    hz = torch.where(sample_mask(0.8, row_count), mains, sample_log_uniform(2000, 7000, row_count, 1))
    phases, rolloff = 2 * torch.pi * hz * torch.arange(length) / SAMPLE_RATE, sample_uniform(0.3, 5, row_count, 1)
    total = torch.randn(row_count, length) * sample_log_uniform(1e-4, 0.3, row_count, 1)
    for harmonic in range(1, 25):
        amplitudes = torch.randn(row_count, 1) * harmonic**-rolloff * (harmonic * hz < SAMPLE_RATE / 2)
        total += amplitudes * torch.sin(harmonic * phases + 6 * torch.rand(row_count, 1))
    return total


def generate_music(row_count: int, length: int) -> Tensor:
    """Chords, a bass line and drums on a common beat."""
    seconds = torch.arange(length) / SAMPLE_RATE + torch.rand(row_count, 1)
    beat, total = sample_uniform(0.25, 0.7, row_count, 1), torch.zeros(row_count, length)
    scale, root = torch.tensor([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]), sample_uniform(110, 260, row_count, 1)
    for octave, probability in ((-1, 0.6), (0, 1), (0, 1), (0, 0.7), (1, 0.5), (2, 0.25)):
        duration = beat * 2.0 ** torch.randint(-1, 3, (row_count, 1))
        degrees = torch.randint(len(scale), (row_count, 64)).gather(1, (seconds / duration).long() % 64)
        hz, age = root * 2 ** (octave + scale[degrees] / 12), seconds % duration
        vibrato = sample_mask(0.3, row_count) * 0.006 * torch.sin(sample_uniform(25, 40, row_count, 1) * seconds)
        phases = 2 * torch.pi * (hz * (1 + vibrato) / SAMPLE_RATE).double().cumsum(1).frac().float()
        attack = (age / sample_log_uniform(0.001, 0.08, row_count, 1)).clamp(max=1)
        envelope = attack * torch.exp(-age * sample_log_uniform(0.2, 10, row_count, 1))
        envelope = envelope * sample_mask(probability, row_count) * sample_uniform(0.5, 1, row_count, 1)
        rolloff = sample_uniform(0.7, 2.5, row_count, 1)
        for harmonic in range(1, 13):
            amplitudes = (0.4 * torch.randn(row_count, 1)).exp() * harmonic**-rolloff * (harmonic * hz < 7800)
            total += envelope * amplitudes * torch.sin(harmonic * phases)
    kick_age, snare_age, hat_age = seconds % (2 * beat), (seconds + beat) % (2 * beat), seconds % (beat / 2)
    kick = torch.sin(2 * torch.pi * sample_uniform(45, 110, row_count, 1) * (kick_age + 1e-9) ** 0.9)
    drums = 2 * kick * torch.exp(-kick_age * sample_uniform(10, 40, row_count, 1))
    drums += torch.randn(row_count, length) * torch.exp(-snare_age * sample_uniform(15, 60, row_count, 1))
    drums += 0.3 * torch.randn(row_count, length + 1).diff() * torch.exp(-90 * hat_age) * sample_mask(0.6, row_count)
    return normalize_rms(total) + drums * sample_uniform(0, 3, row_count, 1) * sample_mask(0.7, row_count)


def generate_room_responses(row_count: int, length: int) -> Tensor:
    """Return (row_count, length // 2 + 1) frequency responses: a unit direct path, reflections and a diffuse tail."""
    seconds, hz = torch.arange(_ROOM_LENGTH) / SAMPLE_RATE, torch.fft.rfftfreq(length, 1 / SAMPLE_RATE)
    rt60 = sample_uniform(0.12, 0.8, row_count, 1)
    density = (seconds / sample_log_uniform(0.002, 0.08, row_count, 1)).clamp(0.15, 1) ** 2
    tails = torch.randn(row_count, _ROOM_LENGTH) * (torch.rand(row_count, _ROOM_LENGTH) < density) / density.sqrt()
    tails = tails * (seconds > sample_log_uniform(0.0003, 0.012, row_count, 1))
    tails = tails * (0.3 * sample_smooth_curves(row_count, 60, _ROOM_LENGTH)).exp()
    low, high = (
        torch.fft.rfft(tails * 1000 ** (-seconds / (rt60 * factor)), length)
        for factor in (1, sample_uniform(0.4, 1, row_count, 1))
    )
    spectra = low + (high - low) * (hz / 5000).clamp(max=1)
    spectra = spectra / spectra.abs().square().mean(1, keepdim=True).sqrt()
    levels_db = 5 - 21 * torch.rand(row_count, 1) ** 1.3
    return 1 + spectra * (levels_db * NEPERS_PER_DB + sample_equalizers(row_count, 1.5, len(hz))).exp()
