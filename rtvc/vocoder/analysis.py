"""Streaming analysis of F0, power and envelopes, and offline analysis of a whole recording."""

from typing import NamedTuple

import numpy as np

from rtvc.core.array_types import Floats
from rtvc.dsp.framing import ANALYSIS_RATE, SAMPLES_PER_MS, Framer
from rtvc.dsp.resampling import resample
from rtvc.dsp.stage import Stage
from rtvc.dsp.vector_ops import zeros
from rtvc.vocoder.aperiodicity import measure_aperiodicity
from rtvc.vocoder.envelope import create_cheaptrick_state, get_bin_count, measure_envelopes
from rtvc.vocoder.frame_power import create_power_meter_state, measure_power
from rtvc.vocoder.pitch_tracker import create_pitch_tracker_state, track_pitch

_POWER_ADVANCE_MS = 2  # compensates for the delay of the exemplars' contribution to the loudness
_CENTRED_LOOKAHEAD_MS = 40  # enough to centre every window
_MAX_F0_LAG_MS = 10  # an envelope uses the frame's F0 unless that is older than this


class AnalysisFrames(NamedTuple):
    """Frame k of a stream describes the time (k + 1) * hop - look-ahead."""

    signal: Floats  # the framer's output: the new hops, preceded by history
    f0: Floats  # (frames,) in Hz; 0 is unvoiced
    powers: Floats  # (frames,)
    f0_candidates_hz: Floats  # (frames,): see track_pitch
    voicing_margins: Floats  # (frames,)


class Analyser(Stage[Floats, AnalysisFrames]):
    """Frames samples at ANALYSIS_RATE and measures each frame's F0 and power."""

    def __init__(self, *, hop_ms: int, lookahead_ms: int) -> None:
        self._hop_length, self._lookahead = hop_ms * SAMPLES_PER_MS, lookahead_ms * SAMPLES_PER_MS
        self.latency_seconds = lookahead_ms / 1000
        self.reset()

    def reset(self) -> None:
        hop_length, power_lookahead = self._hop_length, self._lookahead - _POWER_ADVANCE_MS * SAMPLES_PER_MS
        self._framer = Framer(hop_length=hop_length)
        self._tracker = create_pitch_tracker_state(hop_length=hop_length, lookahead=self._lookahead)
        self._meter = create_power_meter_state(hop_length=hop_length, lookahead=power_lookahead)

    def process(self, samples: Floats) -> AnalysisFrames:
        signal, frame_count = self._framer.process(samples)
        frames = AnalysisFrames(signal, *np.empty((4, frame_count), np.float32))
        if frame_count:
            track_pitch(self._tracker, signal, frames.f0, frames.f0_candidates_hz, frames.voicing_margins)
            measure_power(self._meter, signal, frames.powers)
        return frames


class EnvelopeExtractor(Stage[AnalysisFrames, Floats]):
    """The (frames, bins) log envelopes of an `Analyser`'s frames, centred `delay_ms` before the newest sample."""

    def __init__(self, *, hop_ms: int, lookahead_ms: int, delay_ms: int) -> None:
        self._timing = {"hop_length": hop_ms * SAMPLES_PER_MS, "lookahead": delay_ms * SAMPLES_PER_MS}
        self._needs_tracker = lookahead_ms - delay_ms > _MAX_F0_LAG_MS
        self._cheaptrick = create_cheaptrick_state(sample_rate=ANALYSIS_RATE, **self._timing)
        self.reset()

    def reset(self) -> None:
        self._tracker = create_pitch_tracker_state(**self._timing) if self._needs_tracker else None

    def process(self, frames: AnalysisFrames) -> Floats:
        f0, envelopes = frames.f0, np.empty((len(frames.f0), get_bin_count(ANALYSIS_RATE)), np.float32)
        if self._tracker:
            f0, f0_candidates_hz, voicing_margins = np.empty((3, len(f0)), np.float32)
            track_pitch(self._tracker, frames.signal, f0, f0_candidates_hz, voicing_margins)
        measure_envelopes(self._cheaptrick, frames.signal, f0, envelopes)
        return envelopes


class VocoderParameters(NamedTuple):
    f0: Floats  # (frames,) in Hz; 0 is unvoiced
    powers: Floats  # (frames,)
    envelopes: Floats  # (frames, bins): log magnitudes
    aperiodicity: Floats  # (frames, BAND_COUNT)


def analyse_recording(samples: Floats, *, sample_rate: int, hop_ms: int, lookahead_ms: int) -> VocoderParameters:
    """Analyse a whole recording with every window centred, at the frame times of a stream with this look-ahead.

    `sample_rate` is a multiple of 8 kHz. The first 40 ms less the look-ahead are skipped.
    """
    samples_per_ms = sample_rate // 1000
    hop_length, advance = hop_ms * samples_per_ms, (_CENTRED_LOOKAHEAD_MS - lookahead_ms) * samples_per_ms
    samples = np.pad(samples, (0, advance))[advance:]
    analysis_samples = resample(samples, from_rate=sample_rate, to_rate=ANALYSIS_RATE)
    _, f0, powers, *_ = Analyser(hop_ms=hop_ms, lookahead_ms=_CENTRED_LOOKAHEAD_MS).process(analysis_samples)
    signal, _ = Framer(hop_length=hop_length, sample_rate=sample_rate).process(samples[: len(f0) * hop_length])
    lookahead = _CENTRED_LOOKAHEAD_MS * samples_per_ms
    state = create_cheaptrick_state(sample_rate=sample_rate, hop_length=hop_length, lookahead=lookahead)
    envelopes = zeros(len(f0), get_bin_count(sample_rate))
    measure_envelopes(state, signal, f0, envelopes)
    return VocoderParameters(f0, powers, envelopes, measure_aperiodicity(state, signal, f0))
