"""The prosody network's training batches: degraded speech, with its clean power, voicing, presence and F0."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rtvc.nn import prosody_layout as layout
from rtvc.training.target_analysis import SPEECH_POWER
from scripts.networks.corpus import Corpus, SpeedBank
from scripts.networks.degradation import Degrader
from scripts.networks.tensor_ops import (
    HOP_LENGTH,
    build_mel_filters,
    compute_log_mel,
    correlate_normalized,
    gather_segments,
    get_frames,
    interpolate_rows,
    sample_mask,
    sample_uniform,
    to_tensor,
)

FRAME_COUNT = 400
_SPEED_NUMERATORS = (16, 18, 20, 20, 22, 26)
_PRESENCE_HOLD_FRAMES = 12


class ProsodyBatch(NamedTuple):
    inputs: Tensor
    relative_log_powers: Tensor
    voicing: Tensor
    presence: Tensor
    log2_f0: Tensor
    f0_weights: Tensor


def measure_log_powers(samples: Tensor, centre_lag: int) -> Tensor:
    length = layout.POWER_WINDOW_LENGTH
    window, energies = torch.hann_window(length + 2, periodic=False)[1:-1], samples.square()
    return torch.log(
        get_frames(energies, length, centre_lag - length // 2) @ window / window.sum() + layout.POWER_FLOOR
    )


def compute_inputs(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Return the network's inputs and the (batch, frames, 1) log power, as rtvc.nn.prosody_network does."""
    log_powers = measure_log_powers(samples, layout.POWER_WINDOW_LENGTH // 2)[..., None]
    level = layout.POWER_SCALE * (log_powers - layout.POWER_CENTRE)
    bands = [
        compute_log_mel(samples, build_mel_filters(front_end), front_end) - level for front_end in layout.FRONT_ENDS
    ]
    span_length, taps = layout.CORRELATION_WINDOW + layout.CORRELATION_LAG_COUNT, to_tensor(layout.DECIMATION_FILTER)
    padded = functional.pad(samples, (2 * span_length + len(taps) - 2 - HOP_LENGTH, 0))
    spans = (padded.unfold(1, len(taps), 2) @ taps).unfold(1, span_length, HOP_LENGTH // 2)
    correlations = correlate_normalized(spans[..., -layout.CORRELATION_WINDOW :], spans)[..., :-1].flip(2)
    return torch.cat([*bands, correlations, level], 2), log_powers


def _sample_track(track: Tensor, lag: int) -> Tensor:
    """Return a track of the hops' boundaries at `lag` samples before the end of each hop."""
    whole, fraction = divmod(lag / HOP_LENGTH, 1)
    padded = torch.cat([track[:, :1].expand(-1, int(whole)), track], 1)
    return torch.lerp(padded[:, 1 : FRAME_COUNT + 1], padded[:, :FRAME_COUNT], fraction)


class ProsodyExamples:
    def __init__(self, corpus: Corpus, resynthesized: list[Tensor], degrader: Degrader) -> None:
        self._corpus, self._resynthesized, self._degrader = corpus, resynthesized, degrader
        self._bank, self._tracks = (
            SpeedBank(corpus, _SPEED_NUMERATORS),
            torch.stack([corpus.log2_f0, corpus.voicing], 1),
        )

    def _sample_recorded(self, row_count: int) -> list[Tensor]:
        speed_indices = torch.randint(len(self._bank.speeds), (row_count,))
        _, starts = self._corpus.sample_spans(row_count, FRAME_COUNT * self._bank.speeds[speed_indices])
        starts = self._bank.to_bank_frames(starts, speed_indices)
        samples = gather_segments(self._bank.samples, starts * HOP_LENGTH, FRAME_COUNT * HOP_LENGTH)
        frames = starts[:, None] + torch.arange(FRAME_COUNT + 1)
        log2_f0, voicing = interpolate_rows(
            self._tracks, self._bank.to_corpus_positions(frames, speed_indices[:, None])
        ).unbind(2)
        return [samples, log2_f0 + self._bank.speeds[speed_indices, None].log2().float(), voicing]

    def sample_batch(self, row_count: int) -> ProsodyBatch:
        rows = torch.randint(len(self._resynthesized[0]), (row_count // 4,))
        parts = zip(self._sample_recorded(row_count - len(rows)), self._resynthesized, strict=True)
        speech, log2_f0, voicing = (torch.cat([recorded, table[rows].float()]) for recorded, table in parts)
        # Some rows have no speech before or after a random moment, and some have none at all.
        has_gap, boundary = sample_mask(0.22, row_count), sample_uniform(-0.6, 1.1, row_count, 1) * FRAME_COUNT
        side = torch.where(sample_mask(0.5, row_count), torch.arange(FRAME_COUNT), torch.arange(FRAME_COUNT).flip(0))
        active = torch.where(has_gap, ((boundary - side) / 3).clamp(0, 1), 1)
        dry = speech * functional.interpolate(active[:, None], scale_factor=HOP_LENGTH, mode="linear")[:, 0]
        samples, clean = self._degrader.degrade(dry, ~has_gap)
        inputs, log_powers = compute_inputs(samples)
        clean_log_powers = torch.stack([measure_log_powers(clean, lag) for lag in layout.LAGS], 2)
        is_audible = measure_log_powers(dry, 0).exp() > SPEECH_POWER / 1000
        held = functional.pad(is_audible.float(), (_PRESENCE_HOLD_FRAMES - 1, 0))
        voicing = torch.stack([_sample_track(voicing, lag) for lag in layout.LAGS], 2) * active[..., None]
        return ProsodyBatch(
            inputs,
            (clean_log_powers - log_powers).clamp(-7, 4),
            voicing,
            functional.max_pool1d(held, _PRESENCE_HOLD_FRAMES, 1),
            _sample_track(log2_f0, layout.F0_LAG),
            voicing[..., 1] * (voicing[..., 1] > 0.15),
        )
