"""Equation 10: the activations mix the spectra of the target dictionary B."""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import sum_vector
from rtvc.exemplar.quantization import Codes, dequantize_log_magnitudes
from rtvc.exemplar.solver import EPSILON, Activations

_MIN_WEIGHT_FRACTION = 0.004  # of the frame's total activation
_UNVOICED_CODE = 255
_UNVOICED_WEIGHT = 0.03


class SpectrumTable(NamedTuple):
    codes: Codes  # (frames, bins)
    compressed_magnitudes: Floats  # (256,): each code's magnitude to the power ρ
    compression: float  # ρ


def build_spectrum_table(codes: Codes, *, compression: float) -> SpectrumTable:
    log_magnitudes = dequantize_log_magnitudes(np.arange(256, dtype=np.uint8))
    return SpectrumTable(codes, np.exp(log_magnitudes * np.float32(compression)), compression)


@kernel
def mix_spectra(table: SpectrumTable, activations: Activations, out: Floats) -> None:
    """Fill `out`, (frames, bins), with log((B^ρ h)^(1/ρ)), after dropping negligible h and scaling it to sum to 1."""
    for frame in range(len(out)):
        rows, h, mixed = activations.rows[frame], activations.weights[frame], out[frame]
        min_weight, weight_sum = min(_MIN_WEIGHT_FRACTION, 0.2 / len(h)) * sum_vector(h), EPSILON
        mixed[:] = EPSILON * EPSILON
        for slot in range(len(rows)):
            if h[slot] > min_weight:
                weight, codes = h[slot], table.codes[rows[slot]]
                weight_sum += weight
                for k in range(len(mixed)):
                    mixed[k] += weight * table.compressed_magnitudes[codes[k]]
        for k in range(len(mixed)):
            mixed[k] = math.log(mixed[k] / weight_sum) * np.float32(1 / table.compression)


@kernel
def mix_aperiodicity(aperiodicity: Codes, activations: Activations, out: Floats, voiced_fractions: Floats) -> None:
    """Fill `out`, (frames, bands), with the mean aperiodicity, and `voiced_fractions` with the voiced part of h.

    `aperiodicity` is in units of 1/255. Only voiced frames use the result, so unvoiced exemplars get a small weight.
    """
    for frame in range(len(out)):
        mixed, weight_sum, h = out[frame], EPSILON, activations.weights[frame]
        mixed[:], voiced_fractions[frame] = EPSILON, 0
        for slot in range(activations.rows.shape[1]):
            codes = aperiodicity[activations.rows[frame, slot]]
            is_voiced = codes[0] < _UNVOICED_CODE
            weight = h[slot] * np.float32(1 if is_voiced else _UNVOICED_WEIGHT)
            voiced_fractions[frame] += h[slot] * is_voiced
            weight_sum += weight
            for band in range(len(mixed)):
                mixed[band] += weight * codes[band] / 255
        for band in range(len(mixed)):
            mixed[band] /= weight_sum
        voiced_fractions[frame] /= sum_vector(h) + EPSILON
