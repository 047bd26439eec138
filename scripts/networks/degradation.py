"""Clean speech as another room, background and microphone would deliver it."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from rtvc.training.target_analysis import SPEECH_POWER
from scripts.networks import noise
from scripts.networks.corpus import change_speed, read_recording
from scripts.networks.tensor_ops import (
    HOP_LENGTH,
    NEPERS_PER_DB,
    SAMPLE_RATE,
    gather_segments,
    normalize_rms,
    sample_equalizers,
    sample_log_uniform,
    sample_mask,
    sample_rows,
    sample_uniform,
)

FFT_LENGTH = 1 << 16


class Degrader:
    def __init__(self, speech: Tensor, noise_paths: list[Path], bank_size: int) -> None:
        """Generate `bank_size` clips of each kind of background. Babble is made of `speech`, at SPEECH_POWER."""
        self._speech = speech
        generators = noise.generate_textures, noise.generate_textures, noise.generate_impacts, noise.generate_music
        clips = [generate(bank_size, FFT_LENGTH) for generate in generators]
        clips.append(noise.generate_hum(bank_size, FFT_LENGTH))
        clips.append(torch.stack([self._sample_speech(bank_size // 2) for _ in range(6)]).sum(0))
        for path in noise_paths:
            recording = read_recording(path).half()
            recording = torch.cat([change_speed(recording, numerator) for numerator in (14, 17, 20, 25, 32)])
            starts = torch.randint(len(recording) - FFT_LENGTH, (bank_size // 3,))
            clips.append(gather_segments(recording, starts, FFT_LENGTH))
        self._backgrounds = torch.fft.rfft(normalize_rms(torch.cat(clips)))
        self._rooms = noise.generate_room_responses(2 * bank_size, FFT_LENGTH)
        self._hz = torch.fft.rfftfreq(FFT_LENGTH, 1 / SAMPLE_RATE)

    def _sample_speech(self, row_count: int) -> Tensor:
        starts = torch.randint(len(self._speech) - FFT_LENGTH, (row_count,))
        return gather_segments(self._speech, starts, FFT_LENGTH)

    def _sample_background(self, row_count: int, min_snr_db: float, max_snr_db: float) -> Tensor:
        tilt = sample_uniform(-0.8, 0.6, row_count, 1) * torch.log1p(self._hz / 150) * sample_mask(0.7, row_count)
        spectra = (
            sample_rows(self._backgrounds, row_count) * (sample_equalizers(row_count, 5, len(self._hz)) + tilt).exp()
        )
        rms = torch.view_as_real(spectra).flatten(1).norm(dim=1, keepdim=True) * 2**0.5 / FFT_LENGTH
        gains = (-sample_uniform(min_snr_db, max_snr_db, row_count, 1) * NEPERS_PER_DB).exp()
        return spectra * (gains * (SPEECH_POWER / 2) ** 0.5 / (rms + 1e-9))

    def _sample_channel(self, row_count: int) -> Tensor:
        response = sample_equalizers(row_count, sample_uniform(0.5, 5, row_count, 1), len(self._hz)).exp()
        highpass_hz = sample_log_uniform(40, 350, row_count, 1) * sample_mask(0.35, row_count)
        lowpass_hz = torch.where(sample_mask(0.12, row_count), sample_uniform(3300, 7500, row_count, 1), 1e5)
        response = (
            response
            / (1 + (highpass_hz / (self._hz + 1)).square().square())
            * torch.sigmoid((40 - 40 * self._hz / lowpass_hz).clamp(-12, 12))
        )
        return response / response[:, 800:4000].square().mean(1, keepdim=True).sqrt()

    def degrade(self, speech: Tensor, allow_bystander: Tensor | bool = True) -> tuple[Tensor, Tensor]:
        """Return the microphone's signal and the direct speech within it, both shaped like `speech`.

        `speech` is at SPEECH_POWER. A second talker is added only to the rows of the (batch, 1) mask
        `allow_bystander`, since without the user's level nothing tells the two apart.
        """
        row_count, length = speech.shape
        direct = torch.fft.rfft(speech, FFT_LENGTH)
        rooms = torch.where(sample_mask(0.4, row_count), sample_rows(self._rooms, row_count), 1)
        bystander = torch.fft.rfft(self._sample_speech(row_count)) * sample_rows(self._rooms, row_count)
        bystander_gains = sample_log_uniform(0.015, 0.1, row_count, 1) * sample_mask(0.12, row_count)
        mixture = direct * rooms + bystander * (bystander_gains * allow_bystander)
        mixture = mixture + self._sample_background(row_count, 4, 28) * sample_mask(0.55, row_count)
        mixture = mixture + self._sample_background(row_count, 24, 55) * sample_mask(0.7, row_count)
        response = self._sample_channel(row_count) * sample_log_uniform(0.04, 2.5, row_count, 1)
        samples, clean = (torch.fft.irfft(spectra * response)[:, :length] for spectra in (mixture, direct))
        ceiling = samples.abs().amax(1, keepdim=True) * sample_uniform(0.25, 0.9, row_count, 1)
        samples = torch.where(sample_mask(0.05, row_count), samples.clamp(-ceiling, ceiling), samples)
        # Noise suppressors and edited files leave digital silence in the pauses.
        powers = clean.unflatten(1, (-1, HOP_LENGTH)).square().mean(2)
        thresholds = powers.amax(1, keepdim=True) * sample_log_uniform(3e-5, 1e-3, row_count, 1)
        gates = (functional.max_pool1d(powers, 9, 1, 4) > thresholds) | sample_mask(0.92, row_count)
        gates = functional.interpolate(gates[:, None].float(), length, mode="linear")[:, 0]
        return samples * gates, clean * gates
