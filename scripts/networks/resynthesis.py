"""Speech at other pitches, song, whisper and vocal fry, made by the vocoder: a corpus of read speech lacks them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rtvc.training.target_analysis import SPEECH_POWER
from rtvc.vocoder.analysis import analyse_recording
from rtvc.vocoder.synthesis import create_synthesis_state, synthesise
from scripts.networks.corpus import Corpus
from scripts.networks.tensor_ops import (
    HOP_LENGTH,
    SAMPLE_RATE,
    gather_segments,
    interpolate_rows,
    sample_log_uniform,
    sample_smooth_curves,
    sample_uniform,
)

_SOURCE_FRAMES = 560
_KINDS = ("song",) * 4 + ("whisper",) * 2 + ("speech",) * 3 + ("fry",)


def _sample_melody(frame_count: int) -> Tensor:
    """Return log2(F0): notes from 90 to 1,660 Hz, with glides and with any depth of vibrato."""
    frames = torch.arange(frame_count)
    notes = (torch.randint(-5, 6, (32,)) / 12)[(frames / sample_log_uniform(20, 600)).long()]
    notes = functional.avg_pool1d(notes[None], 5, 1, 2, count_include_pad=False)[0]
    vibrato = 0.05 * torch.rand(()) ** 2 * torch.sin(sample_uniform(0.28, 0.44) * frames)
    return sample_uniform(6.5, 10.7) + notes + vibrato


def _sample_positions(is_held: Tensor, frame_count: int) -> Tensor:
    """Return the source position of each frame, at a random tempo. The frames of `is_held` last many times longer."""
    durations = sample_log_uniform(0.75, 1.3) + is_held * sample_log_uniform(1, 80)
    return torch.from_numpy(np.interp(np.arange(frame_count), durations.cumsum(0), np.arange(len(durations))))


def _render(f0: Tensor, envelopes: Tensor, aperiodicity: Tensor) -> Tensor:
    state = create_synthesis_state(bins=envelopes.shape[1], sample_rate=SAMPLE_RATE, hop_length=HOP_LENGTH)
    state.dispersion[:] *= 2 * np.random.random()
    samples = torch.empty(len(f0) * HOP_LENGTH)
    synthesise(state, f0.numpy(), envelopes.numpy(), aperiodicity.numpy(), samples.numpy())
    samples = samples[3 * HOP_LENGTH // 4 :][: (len(f0) - 1) * HOP_LENGTH]  # frame k is then centred on hop k's start
    level = samples.view(-1, 2 * HOP_LENGTH).square().mean(1).topk(30).values[-1]
    return samples * (SPEECH_POWER / (level + 1e-9)).sqrt().clamp(max=100)


def _resynthesize_span(corpus: Corpus, frame_count: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    start = corpus.sample_spans(1, torch.tensor(_SOURCE_FRAMES))[1]
    source = gather_segments(corpus.samples, start * HOP_LENGTH, _SOURCE_FRAMES * HOP_LENGTH)[0].numpy()
    analysis = analyse_recording(source, sample_rate=SAMPLE_RATE, hop_ms=10, lookahead_ms=10)
    tracks = [gather_segments(track, start, len(analysis.f0))[0] for track in (corpus.log2_f0, corpus.voicing)]
    tracks[1] = tracks[1] * (torch.from_numpy(analysis.f0) > 0)
    is_vowel = (tracks[1] > 0.8) & torch.from_numpy(analysis.powers > 0.2 * SPEECH_POWER)
    tables, rows = (torch.stack(tracks, 1), *map(torch.from_numpy, analysis[2:])), []
    for kind in _KINDS:
        positions = _sample_positions(is_vowel & (kind == "song"), frame_count + 1)
        prosody, envelopes, aperiodicity = (interpolate_rows(table, positions) for table in tables)
        contour, voicing = prosody[:, 0] - prosody[:, 0].mean(), (prosody[:, 1] > 0.4) & (kind != "whisper")
        log2_f0 = contour * sample_uniform(0.5, 2) + sample_uniform(6.1, 8.9)
        if kind == "song":
            log2_f0 = _sample_melody(len(contour))
            # Falsetto and humming have little but the fundamental.
            envelopes = envelopes - 2 * torch.rand(()) ** 3 * torch.log1p(torch.arange(envelopes.shape[1]) / 8)
        elif kind == "fry":
            log2_f0 = sample_uniform(5.3, 6) + 0.2 * contour + 0.04 * sample_smooth_curves(1, 120, len(contour))[0]
        elif kind == "whisper":
            bass_cut = (torch.arange(envelopes.shape[1]) / sample_uniform(10, 50) - 1).clamp(max=0)
            envelopes = envelopes + bass_cut * sample_uniform(0, 5)
        log2_f0 = (log2_f0 + torch.randn_like(log2_f0) * 0.008 * torch.rand(()) ** 2).clamp(5.3, 10.75)
        samples = _render(log2_f0.exp2() * voicing, envelopes, aperiodicity.clamp(max=0.9) ** sample_uniform(1, 4))
        rows.append((samples.half(), log2_f0, voicing.float()))
    return rows


def resynthesize(corpus: Corpus, span_count: int, frame_count: int) -> list[Tensor]:
    """Return rows of `frame_count` hops of samples, and log2(F0) and voicing at each of the hops' boundaries."""
    rows = [row for _ in range(span_count) for row in _resynthesize_span(corpus, frame_count)]
    return [torch.stack(column) for column in zip(*rows, strict=True)]
