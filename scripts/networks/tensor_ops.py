"""Tensor helpers that the training modules share."""

import functools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rtvc.core.array_types import Floats
from rtvc.dsp.mel import build_triangular_filters
from rtvc.nn.front_end import FrontEnd

SAMPLE_RATE, HOP_LENGTH = 16_000, 160
NEPERS_PER_DB = math.log(10) / 20


def to_tensor(array: np.ndarray) -> Tensor:
    return torch.as_tensor(np.ascontiguousarray(array), dtype=torch.float32)


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def sample_log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return sample_uniform(math.log(low), math.log(high), *shape).exp()


def sample_mask(probability: float, row_count: int) -> Tensor:
    """Return a (row_count, 1) boolean mask."""
    return torch.rand(row_count, 1) < probability


def sample_rows(table: Tensor, row_count: int) -> Tensor:
    return table[torch.randint(len(table), (row_count,))]


def sample_smooth_curves(row_count: int, knot_count: int, length: int) -> Tensor:
    """Return (row_count, length) piecewise-linear curves through standard normal knots."""
    return functional.interpolate(torch.randn(row_count, 1, knot_count), length, mode="linear")[:, 0]


@functools.cache
def _build_equalizer_basis(bin_count: int) -> Tensor:
    warped = torch.log1p(torch.linspace(0, SAMPLE_RATE / 2, bin_count) / 200) / math.log(41)
    orders = torch.arange(1, 9)[:, None]
    return torch.cos(orders * torch.pi * warped) * NEPERS_PER_DB / orders.sqrt()


def sample_equalizers(row_count: int, deviation_db: float | Tensor, bin_count: int) -> Tensor:
    """Return (row_count, bin_count) smooth random log-magnitude responses."""
    return (torch.randn(row_count, 8) * deviation_db) @ _build_equalizer_basis(bin_count)


def gather_segments(values: Tensor, starts: Tensor, length: int) -> Tensor:
    """Return the (starts, length) segments of a vector in float32. A segment that would overrun it is moved inward."""
    return values.unfold(0, length, 1)[starts.clamp(0, len(values) - length)].float()


def interpolate_rows(table: Tensor, positions: Tensor) -> Tensor:
    """Return the rows of a 2-D `table` at fractional float64 `positions`, in float32."""
    positions = positions.clamp(0, len(table) - 2)
    indices = positions.long()
    return torch.lerp(table[indices].float(), table[indices + 1].float(), positions.frac().float()[..., None])


def normalize_rms(samples: Tensor) -> Tensor:
    return samples / (samples.square().mean(-1, keepdim=True).sqrt() + 1e-9)


def compute_power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()


def correlate_normalized(reference: Tensor, span: Tensor) -> Tensor:
    """Return the normalised cross-correlation of `reference` with each window of the same length in `span`."""
    length, size = reference.shape[-1], 1 << (span.shape[-1] - 1).bit_length()
    products = torch.fft.irfft(torch.fft.rfft(span, size) * torch.fft.rfft(reference, size).conj())
    cumulative = functional.pad(span.square().cumsum(-1), (1, 0))
    energies = (cumulative[..., length:] - cumulative[..., :-length]).clamp(min=0)
    energy = reference.square().sum(-1, keepdim=True)
    # The arithmetic mean keeps an onset or a decay from correlating with faint noise.
    scale = 0.9 * (energy * energies).sqrt() + 0.05 * (energy + energies) + 1e-9
    return (products[..., : energies.shape[-1]] / scale).clamp(-1, 1)


def get_frames(samples: Tensor, length: int, lag: int = 0, hop_length: int = HOP_LENGTH) -> Tensor:
    """Return (batch, frames, length): the samples that end `lag` before the end of each hop."""
    return functional.pad(samples, (length + lag - hop_length, -lag)).unfold(1, length, hop_length)


def build_mel_filters(front_end: FrontEnd, edges_hz: Floats | None = None) -> Tensor:
    """Return (bands, bins) filters, by default at the front end's own edges."""
    edges_hz, bin_count = front_end.compute_edges_hz() if edges_hz is None else edges_hz, front_end.fft_size // 2 + 1
    return to_tensor(build_triangular_filters(edges_hz, bins=bin_count, sample_rate=front_end.sample_rate))


def compute_log_mel(samples: Tensor, filters: Tensor, front_end: FrontEnd) -> Tensor:
    """Map (batch, samples) to (batch, frames, bands). `filters` may differ for each row of the batch."""
    frames = get_frames(samples, front_end.fft_size, hop_length=front_end.hop_length)
    powers = compute_power(torch.fft.rfft(frames * to_tensor(front_end.build_window())))
    return torch.log(powers @ filters.mT + front_end.floor) * front_end.scale + front_end.offset
