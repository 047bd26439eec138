"""WORLD's synthesis as a stream: minimum-phase pulses and noise, overlap-added with continuous phase.

A frame renders the hop around its own time, interpolating from the previous frame over the first half.
The output is made directly at any multiple of 8 kHz, by padding or cutting each pulse's spectrum.
"""

import math
from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Complexes, Doubles, Floats, Ints
from rtvc.dsp.fast_math import cos_turns, exp
from rtvc.dsp.fft import irfft, rfft
from rtvc.dsp.jit import kernel
from rtvc.dsp.vector_ops import copy, zeros
from rtvc.vocoder.aperiodicity import BAND_COUNT, BAND_HZ
from rtvc.vocoder.envelope import BIN_HZ, get_bin_count

RATE_STEP = 8_000
_GUARD_SECONDS = 0.0005  # for the pre-ringing of a fractionally delayed pulse
_GROUP_DELAY_MS = 3  # from a pulse's start to its energy centroid, through a typical vocal tract
_UNVOICED_PULSE_HZ = 200.0
_NOISE_HIGHPASS_HZ = 200  # for the noise of voiced frames
# The centres and widths of all-pass filters. With its formants in phase, a pulse peaks 3 dB above a real one.
_DISPERSION_HZ = np.array([[750, 1200, 1750, 2400], [400, 450, 550, 650]])[..., None]
_SILENT_LOG_MAGNITUDE = -16.0  # a frame whose envelope stays below this is not rendered
_PERIODIC, _NOISE = 0, 1


class SynthesisState(NamedTuple):
    sample_rate: int
    hop_length: int
    responses: Complexes  # (previous and current frame, periodic and noise, bins): log magnitude + i * phase
    f0: Floats  # of the previous and the current frame
    active_frame_count: Ints  # remaining frames to render
    phase: Doubles  # in periods, from 0 to 1
    seed: Ints
    overlap: Floats
    noise_highpass_gain: Floats  # (bins,): log gain
    dispersion: Floats  # (bins,): phase added to the pulses
    taper: Floats  # (bins,): fades out the highest bins
    fade: Floats  # (pulse length,): ends each pulse at zero
    envelope_buffer: Floats  # scratch at the envelope's own rate
    envelope_spectrum: Complexes
    pulse: Floats  # scratch at the output's rate
    pulse_spectrum: Complexes


def create_synthesis_state(*, bins: int, sample_rate: int, hop_length: int) -> SynthesisState:
    out_bins = get_bin_count(sample_rate)
    size, common_bins = 2 * (out_bins - 1), min(bins, out_bins)
    return SynthesisState(
        sample_rate=sample_rate,
        hop_length=hop_length,
        responses=np.zeros((2, 2, bins), np.complex64) + np.complex64(2 * _SILENT_LOG_MAGNITUDE),
        f0=zeros(2),
        active_frame_count=np.zeros(1, np.int64),
        phase=np.zeros(1),
        seed=np.ones(1, np.int64),
        overlap=zeros(hop_length + size),
        noise_highpass_gain=compute_highpass_log_gain(_NOISE_HIGHPASS_HZ, bins=bins),
        dispersion=_compute_allpass_phase(BIN_HZ * np.arange(bins, dtype=float), *_DISPERSION_HZ),
        taper=_build_fade_out(common_bins, 6),
        fade=_build_fade_out(size, size // 4),
        envelope_buffer=zeros(2 * (bins - 1)),
        envelope_spectrum=np.zeros(bins, np.complex64),
        pulse=zeros(size),
        pulse_spectrum=np.zeros(out_bins, np.complex64),
    )


def get_synthesis_latency_seconds(hop_seconds: float) -> float:
    return hop_seconds / 2 + _GUARD_SECONDS + _GROUP_DELAY_MS / 1000


def compute_highpass_log_gain(hz: float, *, bins: int) -> Floats:
    """Return the (bins,) log gain of a third-order Butterworth high-pass filter."""
    return (-0.5 * np.log1p((hz / (BIN_HZ * np.arange(bins) + 20)) ** 6)).astype(np.float32)


def _compute_allpass_phase(hz: Doubles, centres: Doubles, widths: Doubles) -> Floats:
    return (-2 * np.arctan2(widths * hz, centres**2 - hz**2).sum(axis=0)).astype(np.float32)


def _build_fade_out(length: int, fade_length: int) -> Floats:
    return np.sin(np.pi / 2 * np.minimum(np.arange(length)[::-1] / fade_length, 1), dtype=np.float32) ** 2


@kernel
def _add_minimum_phase(response: Complexes, cepstrum: Floats) -> None:
    """Folding the cepstrum onto positive time gives a log magnitude its minimum phase."""
    half = len(cepstrum) // 2
    irfft(cepstrum, response, 2 / len(cepstrum))
    cepstrum[0] *= 0.5
    cepstrum[half] *= 0.5
    cepstrum[half + 1 :] = 0
    rfft(response, cepstrum)


@kernel
def _add_ramp(out: Complexes, first: float, step: float) -> None:
    for k in range(len(out)):
        out[k] += np.float32(first) + np.float32(step) * np.float32(np.int32(k))  # AVX2 cannot convert int64 vectors


@kernel
def _load_frame(state: SynthesisState, f0: float, envelope: Floats, aperiodicity: Floats) -> None:
    periodic, aperiodic = state.responses[1, _PERIODIC], state.responses[1, _NOISE]
    state.f0[1] = f0
    for k in range(len(envelope)):
        periodic[k], aperiodic[k] = envelope[k], envelope[k] + state.noise_highpass_gain[k] * np.float32(f0 > 0)
    if f0 > 0:
        width = round(BAND_HZ / BIN_HZ)
        for band in range(len(envelope) // width + 1):
            low = min(max(aperiodicity[min(band, BAND_COUNT - 1)], 1e-3), 0.995)
            high = min(max(aperiodicity[min(band + 1, BAND_COUNT - 1)], 1e-3), 0.995)
            start, stop = band * width, (band + 1) * width
            periodic_low, periodic_high = 0.5 * math.log(1 - low**2), 0.5 * math.log(1 - high**2)
            _add_ramp(periodic[start:stop], periodic_low, (periodic_high - periodic_low) / width)
            _add_ramp(aperiodic[start:stop], math.log(low), math.log(high / low) / width)
        _add_minimum_phase(periodic, state.envelope_buffer)
        for k in range(len(envelope)):
            periodic[k] += complex(np.float32(0), state.dispersion[k])
    _add_minimum_phase(aperiodic, state.envelope_buffer)


@kernel
def _shift_frames(state: SynthesisState) -> None:
    state.f0[0] = state.f0[1]
    for part in (_PERIODIC, _NOISE):
        for k in range(state.responses.shape[2]):
            state.responses[0, part, k] = state.responses[1, part, k]


@kernel
def _generate_white_noise(out: Floats, length: int, seed: Ints) -> None:
    """Fill `out` with `length` samples of unit variance, then zeros."""
    out[:] = 0
    state = seed[0]
    for i in range(length):
        state = (state * 25214903917 + 11) & 0xFFFFFFFFFFFF  # the recurrence of drand48
        out[i] = ((state >> 32) + ((state >> 16) & 0xFFFF) - 0xFFFF) * (6**0.5 / 0x10000)
    seed[0] = state


@kernel
def _add_response(
    out: Complexes,
    previous: Complexes,
    current: Complexes,
    interpolation_weight: float,
    delay: float,
    excitation: Complexes,
) -> None:
    """out += excitation * the interpolated response, delayed by `delay` radians per bin."""
    fraction, phase_per_bin = np.float32(interpolation_weight), np.float32(delay)
    for k in range(len(out)):
        magnitude = exp(previous[k].real + fraction * (current[k].real - previous[k].real))
        phase = (
            previous[k].imag + fraction * (current[k].imag - previous[k].imag) - phase_per_bin * np.float32(np.int32(k))
        )
        turns = phase * np.float32(0.5 / math.pi)
        out[k] += excitation[k] * complex(magnitude * cos_turns(turns), magnitude * cos_turns(turns - np.float32(0.25)))


@kernel
def _remove_offset(pulse: Floats, offset: float, period: float) -> None:
    """Subtract a Hann window two periods long: it cancels the pulse's DC, and has no energy at any harmonic."""
    length = min(round(2 * period), len(pulse))
    scale, turns_per_sample = np.float32(offset / length), np.float32(1 / length)
    for i in range(length):
        pulse[i] -= scale * (np.float32(1) - cos_turns(turns_per_sample * np.float32(np.int32(i))))


@kernel
def _add_pulse(state: SynthesisState, time: float, period: float, interpolation_weight: float, voiced: bool) -> None:
    """Overlap-add one period, starting `time` samples into this hop."""
    spectrum, previous, current = state.pulse_spectrum[: len(state.taper)], state.responses[0], state.responses[1]
    envelope_period = period * len(state.envelope_buffer) / len(state.pulse)
    delay = 2 * math.pi * (time % 1 + _GUARD_SECONDS * state.sample_rate) / len(state.pulse)
    spectrum[:] = 0
    if voiced:
        state.envelope_spectrum[:] = math.sqrt(envelope_period)
        periodic_weight = (
            interpolation_weight if state.f0[0] > 0 and state.f0[1] > 0 else 1.0 if state.f0[1] > 0 else 0.0
        )
        _add_response(
            spectrum, previous[_PERIODIC], current[_PERIODIC], periodic_weight, delay, state.envelope_spectrum
        )
    offset = spectrum[0].real * len(state.pulse) / len(state.envelope_buffer)
    _generate_white_noise(
        state.envelope_buffer, min(round(envelope_period), len(state.envelope_buffer) // 2), state.seed
    )
    rfft(state.envelope_spectrum, state.envelope_buffer)
    _add_response(spectrum, previous[_NOISE], current[_NOISE], interpolation_weight, delay, state.envelope_spectrum)
    for k in range(len(spectrum)):
        spectrum[k] *= state.taper[k]
    irfft(state.pulse, state.pulse_spectrum, 1 / len(state.envelope_buffer))
    _remove_offset(state.pulse, offset, period)
    out = state.overlap[int(time) :]
    for i in range(len(state.pulse)):
        out[i] += state.pulse[i] * state.fade[i]


@kernel
def _render_hop(state: SynthesisState) -> None:
    time = 0.0
    while True:
        interpolation_weight = min(time / state.hop_length + 0.5, 1.0)
        f0 = state.f0[1]
        if state.f0[0] > 0 and state.f0[1] > 0:
            f0 = state.f0[0] + (state.f0[1] - state.f0[0]) * interpolation_weight
        period = state.sample_rate / (f0 if f0 > 0 else _UNVOICED_PULSE_HZ)
        if state.phase[0] >= 1 - 1e-9:
            _add_pulse(state, time, period, interpolation_weight, f0 > 0)
            state.phase[0] = 0
        step = min((1 - state.phase[0]) * period, state.hop_length / 8, state.hop_length - time)
        state.phase[0] += step / period
        time += step
        if time >= state.hop_length - 1e-9:
            return


@kernel
def synthesise(state: SynthesisState, f0: Floats, envelopes: Floats, aperiodicity: Floats, out: Floats) -> None:
    """Fill `out`, (frames * hop_length,), from `f0`, log `envelopes` (frames, bins) and `aperiodicity`."""
    for frame in range(len(f0)):
        is_onset = state.active_frame_count[0] == 0
        state.active_frame_count[0] = (
            2 if envelopes[frame].max() > _SILENT_LOG_MAGNITUDE else max(state.active_frame_count[0] - 1, 0)
        )
        if state.active_frame_count[0]:
            _load_frame(state, f0[frame], envelopes[frame], aperiodicity[frame])
            if is_onset:  # interpolating from silence would attenuate half of the hop
                _shift_frames(state)
            _render_hop(state)
            _shift_frames(state)
        copy(out[frame * state.hop_length : (frame + 1) * state.hop_length], state.overlap)
        copy(state.overlap[: -state.hop_length], state.overlap[state.hop_length :])
        state.overlap[-state.hop_length :] = 0
