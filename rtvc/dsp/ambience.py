"""A faint, short room decay, by uniformly partitioned convolution with no added latency.

In a recording, a vowel ends in a decay at its own pitch. A vocoder cuts it off or continues it as noise, which is
much of what makes the result sound synthetic. This decay is made from the output, so nothing of the input is in it.
"""

import functools
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Complexes, Floats, Ints
from rtvc.dsp.fft import irfft, rfft
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import copy, zeros

_LEVEL_DB, _RT60_SECONDS, _PREDELAY_SECONDS, _DURATION_SECONDS = -22.0, 0.35, 0.002, 0.24
_LOWPASS_POLE = 0.4
_TAPER_HZ = 1000.0


class AmbienceState(NamedTuple):
    partitions: Complexes  # (partitions, bins up to 8 kHz): the response's spectra, which do not depend on the rate
    history: Complexes  # likewise: the input's spectra, in a ring
    hop_count: Ints
    overlap: Floats  # (hop_length,)
    samples: Floats  # scratch, (2 * hop_length,)
    spectrum: Complexes  # scratch, (hop_length + 1,)


def build_room_response() -> Floats:
    """Return the decay at ANALYSIS_RATE, without the direct sound."""
    seconds = np.arange(round(_DURATION_SECONDS * ANALYSIS_RATE)) / ANALYSIS_RATE
    noise = np.convolve(np.random.RandomState(0).standard_normal(len(seconds)), _LOWPASS_POLE ** np.arange(16))
    response = noise[: len(seconds)] * 1000 ** (-seconds / _RT60_SECONDS) * (seconds >= _PREDELAY_SECONDS)
    return np.asarray(response * 10 ** (_LEVEL_DB / 20) / np.linalg.norm(response), np.float32)


@functools.lru_cache(8)
def _build_partitions(sample_rate: int, hop_length: int) -> Complexes:
    length = hop_length * ANALYSIS_RATE // sample_rate
    hz = np.fft.rfftfreq(2 * length, 1 / ANALYSIS_RATE)[: hop_length + 1]
    taper = np.sin(np.pi / 2 * np.minimum((hz[-1] - hz) / _TAPER_HZ, 1)) ** 2
    spectra = np.fft.rfft(build_room_response().reshape(-1, length), 2 * length)
    return np.asarray(spectra[:, : len(hz)] * taper, np.complex64)


def create_ambience_state(*, sample_rate: int, hop_length: int) -> AmbienceState:
    partitions = _build_partitions(sample_rate, hop_length)
    scratch = zeros(2 * hop_length), np.zeros(hop_length + 1, np.complex64)
    return AmbienceState(partitions, np.zeros_like(partitions), np.zeros(1, np.int64), zeros(hop_length), *scratch)


@kernel
def add_ambience(state: AmbienceState, amount: float, hops: Floats) -> None:
    """Add `amount` times the decay to (frames, hop_length) samples, in place."""
    (count, bins), spectrum, samples = state.partitions.shape, state.spectrum, state.samples
    for hop in hops:
        samples[len(hop) :] = 0
        copy(samples[: len(hop)], hop)
        rfft(spectrum, samples)
        newest = state.history[state.hop_count[0] % count]
        for k in range(bins):
            newest[k] = spectrum[k]
        spectrum[:] = 0
        for age in range(count):
            partition, past = state.partitions[age], state.history[(state.hop_count[0] - age) % count]
            for k in range(bins):
                spectrum[k] += partition[k] * past[k]
        irfft(samples, spectrum, amount / len(samples))
        for i in range(len(hop)):
            hop[i] += samples[i] + state.overlap[i]
        copy(state.overlap, samples[len(hop) :])
        state.hop_count[0] += 1
