"""Sample-rate conversion for streams and for whole recordings."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import samplerate

from rtvc.core.array_types import Floats
from rtvc.dsp.jit import kernel
from rtvc.dsp.stage import Stage
from rtvc.dsp.vector_ops import dot, zeros

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8_000, 192_000
_FILTER_NAME = "sinc_fastest"
_FILTER_LATENCY_SAMPLES = 21  # at the lower of the two rates
_MAX_TABULATED_PERIOD = 640  # covers every pair of the usual rates
_TAP_MULTIPLE = 32  # leaves a vectorised dot product no remainder


class _PolyphaseFilter(NamedTuple):
    weights: Floats  # (output samples in a period, taps)
    input_period: int
    lookahead: int  # the taps after the input sample at or before an output's time


@functools.lru_cache(16)
def _measure_filter(input_period: int, output_period: int) -> _PolyphaseFilter:
    """Tabulate libsamplerate's filter from its response to impulses at every phase. It interpolates each tap anew."""
    lookahead = int((_FILTER_LATENCY_SAMPLES - 1) * max(input_period / output_period, 1))
    tap_count = math.ceil(2 * lookahead / _TAP_MULTIPLE) * _TAP_MULTIPLE
    spacing = next(length for length in itertools.count(tap_count) if math.gcd(length, input_period) == 1)
    impulses = zeros((input_period + 2) * spacing)
    impulses[spacing::spacing] = 1
    response = samplerate.Resampler(_FILTER_NAME).process(impulses, output_period / input_period)
    outputs = np.arange(len(response))
    newest_inputs = outputs * input_period // output_period + lookahead
    ages, weights = newest_inputs % spacing, zeros(output_period, tap_count)
    is_tap = (ages < tap_count) & (newest_inputs >= spacing)
    weights[outputs[is_tap] % output_period, tap_count - 1 - ages[is_tap]] = response[is_tap]
    return _PolyphaseFilter(weights, input_period, lookahead)


@kernel
def _apply_filter(out: Floats, polyphase: _PolyphaseFilter, samples: Floats, first_output: int, offset: int) -> None:
    """`offset` is the index in `samples` of the first tap of the stream's first output."""
    weights = polyphase.weights
    for i in range(len(out)):
        start = (first_output + i) * polyphase.input_period // len(weights) + offset
        out[i] = dot(weights[(first_output + i) % len(weights)], samples[start:])


class Resampler(Stage[Floats, Floats]):
    """The output is aligned with the input, but becomes available up to `latency_seconds` late."""

    def __init__(self, from_rate: int, to_rate: int, *, adjustable: bool = False) -> None:
        self._ratio, self._filter, self._polyphase = to_rate / from_rate, None, None
        periods = [rate // math.gcd(from_rate, to_rate) for rate in (from_rate, to_rate)]
        if adjustable or max(periods) > _MAX_TABULATED_PERIOD:
            self._filter = samplerate.Resampler(_FILTER_NAME)
        elif from_rate != to_rate:
            self._polyphase = _measure_filter(*periods)
        if self._filter or self._polyphase:
            self.latency_seconds = _FILTER_LATENCY_SAMPLES / min(from_rate, to_rate)
        self.reset()

    def reset(self) -> None:
        if self._filter:
            self._filter.reset()
        if self._polyphase:
            self._history, self._input_count, self._output_count = zeros(self._polyphase.weights.shape[1]), 0, 0

    def process(self, block: Floats, ratio_correction: float = 1.0) -> Floats:
        """`ratio_correction` multiplies the output rate of an adjustable resampler."""
        if self._filter:
            return np.asarray(self._filter.process(block, self._ratio * ratio_correction))
        if not (polyphase := self._polyphase):
            return block
        weights, input_period, lookahead = polyphase
        samples, offset = np.concatenate((self._history, block)), lookahead + 1 - self._input_count
        self._history, self._input_count = samples[len(block) :], self._input_count + len(block)
        output_count = max(-((lookahead - self._input_count) * len(weights) // input_period), 0)
        out = np.empty(output_count - self._output_count, np.float32)
        _apply_filter(out, polyphase, samples, self._output_count, offset)
        self._output_count = output_count
        return out


def resample(samples: Floats, *, from_rate: int, to_rate: int) -> Floats:
    """Resample a whole recording, keeping 90% of the narrower band where the streaming filter keeps 80%."""
    if from_rate == to_rate:
        return samples
    resampled = samplerate.resample(np.pad(samples, (0, 64)), to_rate / from_rate, "sinc_medium")
    return np.asarray(resampled[: len(samples) * to_rate // from_rate])
