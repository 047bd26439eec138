"""Signals whose truth is known, and measurements that share no code with rtvc."""

from pathlib import Path

import numpy as np
import pyworld
from scipy import fft, ndimage, signal, spatial

SPEECH = Path(__file__).resolve().parents[3] / "shared/speech"
RATE = 16_000


def scale_to_level(samples, dbfs):
    return (samples * 10 ** (dbfs / 20) / np.sqrt(np.mean(np.square(samples)))).astype(np.float32)


def measure_level_dbfs(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)) + 1e-20)


def apply_formants(source, rate=RATE, peaks=((650, 90), (1150, 110), (2600, 160))):
    for hz, width in peaks:
        radius = np.exp(-np.pi * width / rate)
        source = signal.lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * hz / rate), radius**2], source)
    return source


def synthesize_vowel(hz, seconds=1.0, rate=RATE, dbfs=-22):
    """`hz` is a number, or one for each sample."""
    hz = np.broadcast_to(hz, round(seconds * rate))
    phase = 2 * np.pi * np.cumsum(hz) / rate
    return scale_to_level(
        apply_formants(sum(np.sin(k * phase) / k for k in range(1, int(3900 / hz.max()) + 1)), rate), dbfs
    )


def generate_noise(seconds, rate=RATE, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * rate))


def synthesize_typing(seconds, seed=0):
    random, samples = np.random.default_rng(seed), np.zeros(round((seconds + 1) * RATE))
    time, click_times = 0.1, np.arange(1600) / RATE
    while time < seconds:
        for delay, amplitude in ((0, 1), (random.uniform(0.05, 0.09), 0.5)):  # the press and the release
            resonance = random.standard_normal(len(click_times)) + np.sin(
                2 * np.pi * random.uniform(150, 900) * click_times
            )
            start = round((time + delay) * RATE)
            samples[start : start + len(click_times)] += (
                amplitude * resonance * np.exp(-click_times / random.uniform(0.002, 0.01))
            )
        time += random.uniform(0.1, 0.3)
    return samples[: round(seconds * RATE)] + 0.002 * generate_noise(seconds, seed=seed)


def track_f0(samples, rate=RATE):
    samples = np.asarray(samples, float)
    return pyworld.stonemask(samples, *pyworld.dio(samples, rate, f0_floor=50, f0_ceil=1100), rate)


def measure_median_f0(samples, rate=RATE):
    f0 = track_f0(samples, rate)
    return np.median(f0[f0 > 0])


def compute_semitones(hz, reference):
    return 12 * np.log2(hz / reference)


def measure_envelope_delay(reference, delayed, rate):
    """In milliseconds, with the correlation of the two loudness contours at that delay."""
    a, b = (
        np.cbrt(ndimage.uniform_filter1d(np.square(x, dtype=float), rate // 60).clip(0)) for x in (reference, delayed)
    )
    a, b = a - a.mean(), b - b.mean()
    scores = signal.correlate(b, a) / np.linalg.norm(a) / np.linalg.norm(b)
    return 1000 * (scores.argmax() - len(a) + 1) / rate, scores.max()


def measure_spectral_delay(reference, delayed):
    """In milliseconds: the delay of the spectral shape's changes, ignoring the level."""

    def compute_spectral_deltas(samples):
        _, _, power = signal.spectrogram(samples, RATE, "hann", 400, 384)
        bands = np.add.reduceat(power, np.geomspace(8, 180, 16).astype(int))
        logs = np.log(bands + 1e-3 * np.median(bands.max(axis=0)))
        logs -= logs.mean(axis=0)
        return logs[:, 20:] - logs[:, :-20]

    a, b = compute_spectral_deltas(reference), compute_spectral_deltas(delayed)
    return np.argmax([(a[:, :-60] * b[:, lag : lag - 60]).sum() for lag in range(60)])


def measure_peak_correlation(reference, delayed):
    return np.abs(signal.correlate(delayed, reference)).max() / np.linalg.norm(reference) / np.linalg.norm(delayed)


def compute_mel_cepstra(samples):
    """Return the mel-cepstra of pyworld's envelopes, for frames within 20 dB of the mean power."""
    samples = np.asarray(samples, float)
    f0 = track_f0(samples)
    envelopes = pyworld.cheaptrick(samples, f0, np.arange(len(f0)) * 0.005, RATE)
    warped = np.pi * (np.arange(256) + 0.5) / 256
    bins = (warped - 2 * np.arctan2(0.42 * np.sin(warped), 1 + 0.42 * np.cos(warped))) / np.pi * 512
    log_envelopes = np.log(envelopes[envelopes.mean(axis=1) > envelopes.mean() / 100])
    return fft.dct(log_envelopes[:, np.rint(bins).astype(int)])[::2, 1:25] / 512


def measure_mcd(a, b):
    """Mel-cepstral distortion in dB, along the best warping path."""
    distances = spatial.distance.cdist(compute_mel_cepstra(a), compute_mel_cepstra(b)).tolist()
    row = [(0.0, 0)] + [(np.inf, 0)] * len(distances[0])
    for distance_row in distances:
        above, row = row, [(np.inf, 0)]
        for j, distance in enumerate(distance_row):
            cost, steps = min(above[j], above[j + 1], row[j])
            row.append((cost + distance, steps + 1))
    return 10 / np.log(10) * np.sqrt(2) * row[-1][0] / row[-1][1]
