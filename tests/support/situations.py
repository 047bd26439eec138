"""Synthetic background sound and phonation types, and the frame tracks of a conversion."""

import functools
from typing import NamedTuple

import numpy as np
import pyworld
from scipy import signal

import rtvc
from tests.support.signals import RATE, apply_formants, generate_noise, scale_to_level


class FrameTracks(NamedTuple):
    powers: np.ndarray
    f0: np.ndarray
    gate_gains: np.ndarray


def track_frames(voice, samples, **parameters):
    converter, blocks = rtvc.Converter(voice, RATE, **parameters), []
    converter.observe_frames(lambda block: blocks.append([block.analysis.powers, block.f0, block.gate_gains]))
    converter.process(samples)
    return FrameTracks(*np.concatenate(blocks, axis=1))


@functools.cache
def _analyse_with_pyworld(sample_bytes):
    return pyworld.wav2world(np.frombuffer(sample_bytes, np.float32).astype(float), RATE)


def resynthesize_with_f0_ratio(sample, ratio):
    """A ratio of 0 gives a whisper."""
    f0, envelopes, aperiodicity = _analyse_with_pyworld(sample.tobytes())
    return pyworld.synthesize(f0 * ratio, envelopes, aperiodicity, RATE)[: len(sample)]


def synthesize_music(seconds):
    """Plucked triads over a snare drum."""
    time, beats = np.arange(round(0.4 * RATE)) / RATE, []
    for index, root in enumerate(np.random.default_rng(0).integers(48, 66, round(seconds / 0.4) + 1)):
        chord_hz = 440 * 2 ** ((root + np.array([0, 3 + index % 2, 7]) - 69) / 12)
        chord = sum(np.sin(2 * np.pi * k * hz * time) / k for hz in chord_hz for k in range(1, 6))
        beats.append(chord * np.exp(-4 * time) + generate_noise(0.4, seed=index) * np.exp(-35 * time))
    return np.concatenate(beats)[: round(seconds * RATE)]


def synthesize_vocal_fry(hz, seconds):
    """Glottal pulses with 3% jitter."""
    pulses = np.zeros(round(seconds * RATE))
    indices = np.cumsum(RATE / hz * (1 + 0.03 * generate_noise(seconds))).astype(int)
    pulses[indices[indices < len(pulses)]] = 1
    return scale_to_level(apply_formants(signal.lfilter([1], [1, -0.9], pulses)), -30)
