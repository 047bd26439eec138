"""The papers' objective measures, and their bootstrap confidence intervals."""

from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Doubles, Floats, Ints
from rtvc.dsp.dtw import compute_dtw_path, get_aligned_indices
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.mel import build_cepstral_basis
from rtvc.vocoder.analysis import VocoderParameters
from rtvc.vocoder.envelope import get_bin_count

_ORDER = 24
_BINS = get_bin_count(ANALYSIS_RATE)
_RESAMPLE_COUNT = 2000


def compute_mel_cepstra(envelopes: Floats) -> Floats:
    """Return (frames, 24): coefficients 1 to 24 of the band below 8 kHz, with alpha 0.42."""
    return envelopes[:, :_BINS] @ build_cepstral_basis(bins=_BINS, sample_rate=ANALYSIS_RATE, order=_ORDER)[0][1:].T


def compute_frame_mcd(converted: Floats, target: Floats) -> Floats:
    """Equation 18, in dB, for each frame of two aligned mel-cepstra."""
    return np.float32(10 / np.log(10)) * np.sqrt(2 * np.square(converted - target).sum(axis=1))


def compute_correlation(converted: Floats, target: Floats) -> float:
    """Equation 11 of the 2013 paper for one utterance, averaged over the coefficients."""
    a, b = converted - converted.mean(axis=0), target - target.mean(axis=0)
    return float(((a * b).sum(axis=0) / (np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0) + 1e-12)).mean())


def align_loud_frames(source: VocoderParameters, target: VocoderParameters) -> tuple[Ints, Ints]:
    """Return the source's frames within 20 dB of its mean power, and the target frame that DTW assigns to each."""
    rows = [np.flatnonzero(side.powers >= side.powers.mean() / 100) for side in (source, target)]
    a, b = compute_mel_cepstra(source.envelopes[rows[0]]), compute_mel_cepstra(target.envelopes[rows[1]])
    path = compute_dtw_path(a - a.mean(axis=0), b - b.mean(axis=0), step_penalty=0)
    return rows[0], rows[1][get_aligned_indices(path)]


class ErrorSums(NamedTuple):
    """The additive statistics of one utterance."""

    mcd: float
    correlation: float
    squared_cents: float
    frame_count: int
    utterance_count: int
    voiced_count: int


def compute_error_sums(scored: VocoderParameters, target: VocoderParameters, alignment: tuple[Ints, Ints]) -> ErrorSums:
    """`scored` is the source or a conversion of it, on the source's timeline."""
    rows, target_rows = alignment
    a, b = compute_mel_cepstra(scored.envelopes[rows]), compute_mel_cepstra(target.envelopes[target_rows])
    voiced_mask = (scored.f0[rows] > 0) & (target.f0[target_rows] > 0)
    cents = 1200 * np.log2(scored.f0[rows[voiced_mask]] / target.f0[target_rows[voiced_mask]])
    return ErrorSums(
        float(compute_frame_mcd(a, b).sum()), compute_correlation(a, b), float(cents @ cents), len(a), 1, len(cents)
    )


def compute_scores(totals: Doubles) -> Doubles:
    """Map (..., 6) summed `ErrorSums` to (..., 3): MCD, correlation, and RMS F0 error, NaN without voiced frames."""
    with np.errstate(invalid="ignore"):
        return np.asarray((totals[..., :3] / totals[..., 3:]) ** [1, 1, 0.5])


def resample_scores(sums: Doubles, *, seed: int) -> Doubles:
    """Return the (resamples, 3) scores of bootstrap samples of the (utterances, 6) `sums`.

    The samples depend only on the seed and the utterance count, so the results of two voices are paired.
    """
    counts = np.random.default_rng(seed).multinomial(len(sums), np.full(len(sums), 1 / len(sums)), _RESAMPLE_COUNT)
    return compute_scores(counts @ sums)
