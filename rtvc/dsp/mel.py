"""The mel scale: triangular filters, and mel-cepstra of envelopes."""

import functools
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Floats, Ints
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import dot


def compute_mel_edges_hz(bands: int, *, low_hz: float, high_hz: float) -> Floats:
    """Return the (bands + 2,) edges: band b rises from edge b, peaks at b + 1 and ends at b + 2."""
    mels = np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), bands + 2)
    return (700 * np.expm1(mels)).astype(np.float32)


def build_triangular_filters(edges_hz: Floats, *, bins: int, sample_rate: int) -> Floats:
    """Return (bands, bins) filters over a one-sided spectrum, each summing to 1."""
    hz = np.linspace(0, sample_rate / 2, bins)
    left, peak, right = edges_hz[:-2, None], edges_hz[1:-1, None], edges_hz[2:, None]
    weights = np.minimum((hz - left) / (peak - left), (right - hz) / (right - peak)).clip(0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True).clip(1e-9), np.float32)


class FilterBank(NamedTuple):
    weights: Floats
    starts: Ints
    stops: Ints


def build_filter_bank(edges_hz: Floats, *, bins: int, sample_rate: int) -> FilterBank:
    weights = build_triangular_filters(edges_hz, bins=bins, sample_rate=sample_rate)
    return FilterBank(weights, (weights > 0).argmax(axis=1), bins - (weights[:, ::-1] > 0).argmax(axis=1))


@kernel
def apply_filters(out: Floats, bank: FilterBank, spectrum: Floats) -> None:
    for band in range(len(out)):
        out[band] = dot(bank.weights[band, bank.starts[band] : bank.stops[band]], spectrum[bank.starts[band] :])


@functools.cache
def build_cepstral_basis(*, bins: int, sample_rate: int, order: int) -> tuple[Floats, Floats]:
    """Return (analysis, synthesis), both (order + 1, bins).

    cepstrum = analysis @ log_magnitude, and log_magnitude ≈ cepstrum @ synthesis.
    Frequency is warped by the usual first-order all-pass filter; at 16 kHz its alpha is 0.42.
    """
    alpha = np.interp(sample_rate, [16_000, 24_000, 32_000, 48_000], [0.42, 0.466, 0.504, 0.554])
    angle = np.linspace(0, np.pi, bins)
    warped = angle + 2 * np.arctan2(alpha * np.sin(angle), 1 - alpha * np.cos(angle))
    synthesis = np.cos(np.arange(order + 1)[:, None] * warped)
    jacobian = (1 - alpha**2) / (1 - 2 * alpha * np.cos(angle) + alpha**2)
    jacobian[[0, -1]] /= 2
    analysis = 2 * synthesis * jacobian / (bins - 1)
    analysis[0] /= 2
    return analysis.astype(np.float32), synthesis.astype(np.float32)
