"""Computes a front end's log mel spectrum, frame by frame."""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Complexes, Floats
from rtvc.dsp.fft import compute_power_spectrum
from rtvc.dsp.jit import kernel
from rtvc.dsp.mel import FilterBank, apply_filters, build_filter_bank
from rtvc.dsp.vector_ops import zeros
from rtvc.nn.front_end import FrontEnd


class LogMelState(NamedTuple):
    floor: float
    scale: float
    offset: float
    window: Floats
    filters: FilterBank
    samples: Floats
    spectrum: Complexes
    power: Floats


def create_log_mel_state(front_end: FrontEnd) -> LogMelState:
    bins = front_end.fft_size // 2 + 1
    filters = build_filter_bank(front_end.compute_edges_hz(), bins=bins, sample_rate=front_end.sample_rate)
    scratch = zeros(front_end.fft_size), np.zeros(bins, np.complex64), zeros(bins)
    return LogMelState(front_end.floor, front_end.scale, front_end.offset, front_end.build_window(), filters, *scratch)


@kernel
def compute_log_mel(state: LogMelState, signal: Floats, bands: Floats) -> None:
    """Fill `bands` from the window that ends with `signal`."""
    newest = signal[len(signal) - len(state.window) :]
    for i in range(len(state.window)):
        state.samples[i] = newest[i] * state.window[i]
    compute_power_spectrum(state.power, state.spectrum, state.samples)
    apply_filters(bands, state.filters, state.power)
    for band in range(len(bands)):
        bands[band] = math.log(bands[band] + np.float32(state.floor)) * state.scale + state.offset
