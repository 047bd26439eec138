"""A non-causal F0 tracker, which labels the training speech."""

import numba
import numpy as np
import torch
from torch import Tensor

from rtvc.core.array_types import Floats, Ints
from scripts.networks.tensor_ops import (
    HOP_LENGTH,
    SAMPLE_RATE,
    correlate_normalized,
    gather_segments,
)

_CHUNK_FRAMES = 256
_WINDOW, _MAX_LAG = 320, 352
_MIN_LOG2_F0, _STATES_PER_OCTAVE, _STATE_COUNT, _SUBDIVISION = 5.55, 48, 180, 3
_OCTAVE_BONUS, _JUMP_COST, _RANGE_COST = 0.06, 1.2, 0.5


def _score_candidates(samples: Tensor, frames: Tensor, lags: Tensor) -> tuple[Tensor, Tensor]:
    """Return each state's best centred correlation, and the subdivision at which it lies."""
    margin = 64
    span = gather_segments(samples, frames * HOP_LENGTH - _WINDOW // 2 - _MAX_LAG - margin, 1024 + 2 * margin)
    hz = torch.fft.rfftfreq(span.shape[1], 1 / SAMPLE_RATE)
    span = torch.fft.irfft(torch.fft.rfft(span) * hz**2 / (hz**2 + 50**2) / (1 + (hz / 700) ** 2))[:, margin:-margin]
    correlations = correlate_normalized(span[:, _MAX_LAG : _MAX_LAG + _WINDOW], span)
    forward, backward = correlations[:, _MAX_LAG:], correlations[:, : _MAX_LAG + 1].flip(1)
    centred = 0.35 * (forward + backward) + 0.3 * torch.maximum(forward, backward)
    centred = centred - centred.cummin(1).values.relu()  # rumble correlates at every short lag, without a dip
    below, here, above = (centred[:, lags.round().long() + step] for step in (-1, 0, 1))
    shift = lags - lags.round()
    scores = here + shift * (above - below) / 2 + shift**2 * (above + below - 2 * here) / 2
    best, subdivisions = scores.view(-1, _STATE_COUNT, _SUBDIVISION).max(2)
    return best, subdivisions.to(torch.uint8)


@numba.njit(fastmath=True)  # type: ignore[untyped-decorator]
def _run_viterbi(totals: Floats, costs: Floats, states: Ints) -> None:
    """Accumulate the (frames, states) scores in `totals`, and fill `states` with the best path."""
    for frame in range(1, len(totals)):
        previous, best = totals[frame - 1] - totals[frame - 1].max(), np.full(len(costs), -1e9, np.float32)
        for last in range(len(costs)):
            for state in range(len(costs)):
                best[state] = max(best[state], previous[last] - costs[last, state])
        totals[frame] += best
    states[-1] = totals[-1].argmax()
    for frame in range(len(totals) - 2, -1, -1):
        states[frame] = (totals[frame] - costs[states[frame + 1]]).argmax()


def _find_best_paths(scores: Tensor, octaves: Tensor) -> Tensor:
    distances, states = (octaves[:, None] - octaves).abs(), np.empty(len(scores), np.int64)
    _run_viterbi(scores.numpy().copy(), (_JUMP_COST * distances + (6 * distances**2).clamp(max=0.3)).numpy(), states)
    return torch.from_numpy(states)


def detect_hum(log2_f0: Tensor, relative_powers: Tensor) -> Tensor:
    """Return the frames whose F0 is that of mains hum, which many home recordings have in their pauses."""
    matches = (log2_f0[:, None] - torch.tensor([50.0, 60, 100, 120]).log2()).abs() < torch.tensor([6, 6, 2, 2]) / 100
    return matches[:, :2].any(1) | (matches[:, 2:].any(1) & (relative_powers < 0.003))


def track_f0(samples: Tensor, relative_powers: Tensor, speaker_indices: Tensor) -> tuple[Tensor, Tensor]:
    """Return each frame's log2(F0) and voicing. A first pass finds each speaker's range."""
    fine_octaves = _MIN_LOG2_F0 + torch.arange(_STATE_COUNT * _SUBDIVISION) / (_STATES_PER_OCTAVE * _SUBDIVISION)
    octaves, frames = fine_octaves[1::_SUBDIVISION], torch.arange(len(relative_powers))
    parts = [
        _score_candidates(samples, chunk, SAMPLE_RATE / 2**fine_octaves) for chunk in torch.split(frames, _CHUNK_FRAMES)
    ]
    correlations, subdivisions = (torch.cat(part) for part in zip(*parts, strict=True))
    audibility = ((10 * torch.log10(relative_powers + 1e-12) + 42) / 12).clamp(0, 1)
    confidence = (audibility * ((correlations.amax(1) - 0.3) / 0.4).clamp(0, 1))[:, None]
    scores = (correlations + _OCTAVE_BONUS * octaves) * confidence
    states = _find_best_paths(scores, octaves)
    weights = (correlations[frames, states] > 0.7) * (relative_powers > 0.03).float()
    means = speaker_indices.bincount(weights * octaves[states]) / speaker_indices.bincount(weights).clamp(min=1)
    excess = ((octaves - means[speaker_indices, None]).abs() - 0.55).clamp(0, 0.6)
    states = _find_best_paths(scores - _RANGE_COST * excess * (confidence + 0.1), octaves)
    voicing = torch.sigmoid(10 * (correlations[frames, states] - 0.5)) * audibility
    refined = fine_octaves[states * _SUBDIVISION + subdivisions[frames, states]]
    voicing = voicing * ~detect_hum(refined, relative_powers)
    return torch.where(voicing > 0.2, refined, octaves[states]), voicing
